"""Finding each case's prediction in a folder, whether `cspca predict` or another tool wrote it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

import msgspec

from cspca.challenge import layout
from cspca.errors import InputError
from cspca.model.manifest import MANIFEST_NAME
from cspca.model.training_exams import TrainingExams
from cspca.readers.tables.table import read_table
from cspca.readers.volumes.images import volume_stem
from cspca.writers.maps import DETECTION_MAP_NAME, GLAND_MASK_NAME
from cspca.writers.result import RESULT_NAME, Result, read_result
from cspca.writers.summary import SUMMARY_NAME, Status
from cspca_training.evaluation.maps import DetectionMap, read_detection_map
from cspca_training.evaluation.nndetection import BOXES_SUFFIX, read_boxes

Likelihood = Annotated[float, msgspec.Meta(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class StoredPrediction:
    """One case's files. Another tool's have no `result`, and may have no `likelihood`."""

    detection_map: Path
    likelihood: float | None = None
    gland_mask: Path | None = None
    result: Result | None = None

    @property
    def is_determined(self) -> bool:
        return self.result is None or self.result.is_determined

    def read_map(self) -> DetectionMap:
        is_boxes = self.detection_map.name.endswith(BOXES_SUFFIX)
        return read_boxes(self.detection_map) if is_boxes else read_detection_map(self.detection_map)


@dataclass(frozen=True, kw_only=True)
class PredictionFolder:
    """A folder of predictions.

    Attributes:
        failures: For each case that the model was given and that has no prediction, why.
        has_summary: Whether the folder records which cases the model was given.
        training_exams: Those of the last model that wrote into it.
    """

    path: Path
    cases: Mapping[str, StoredPrediction]
    failures: Mapping[str, str]
    has_summary: bool
    training_exams: TrainingExams | None

    @property
    def given(self) -> set[str]:
        return {*self.cases, *self.failures}

    @cached_property
    def results(self) -> dict[str, Result]:
        return {name: stored.result for name, stored in self.cases.items() if stored.result}

    def trained_on(self, case: str, patient: str) -> bool | None:
        """Whether a network that predicted the case had trained on its exam, or None if nothing tells."""
        result = self.results.get(case)
        if result is None:
            return None
        if self.training_exams is None or result.model.digest != self._digest:
            return result.trained_on
        known = self.training_exams.trained_on(result.voxel_hash, result.model.folds, names=(case, patient))
        return result.trained_on if known is None else known

    def chose_on(self, case: str, patient: str) -> bool:
        """Whether the model's checkpoints were chosen by their score on the case."""
        if self.training_exams is None or case not in self.results:
            return False
        return self.training_exams.chose_on(self.results[case].voxel_hash, names=(case, patient))

    @cached_property
    def _digest(self) -> str | None:
        return self.training_exams.manifest.identity().digest if self.training_exams else None


def open_predictions(folder: Path) -> PredictionFolder:
    is_ours = (folder / MANIFEST_NAME).is_file() or any(folder.glob(f"*/{RESULT_NAME}"))
    has_summary = is_ours and (folder / SUMMARY_NAME).is_file()
    cases: dict[str, StoredPrediction] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir():
            name, stored = path.name, _in_folder(path, needs_result=has_summary)
        else:
            name, stored = _case_of(path.name), StoredPrediction(detection_map=path)
        if not name or not stored:
            continue
        if name in cases:
            raise InputError(f"{cases[name].detection_map} and {path.name} are two predictions for {name}: remove one.")
        cases[name] = stored
    failures = _failures(folder / SUMMARY_NAME, cases) if has_summary else {}
    if not cases and not failures:
        raise InputError(
            f"{folder} holds no predictions: name the output of `cspca predict`, RUN/oof, or a folder of "
            "<case>_detection_map.nii.gz files."
        )
    return PredictionFolder(
        path=folder,
        cases={name: stored for name, stored in cases.items() if name not in failures},
        failures=failures,
        has_summary=has_summary,
        training_exams=TrainingExams.open(folder) if (folder / MANIFEST_NAME).is_file() else None,
    )


def _case_of(file: str) -> str:
    """The case that a file is the prediction of. It is empty for other files, such as masks among the maps."""
    if file.endswith(BOXES_SUFFIX):
        return file.removesuffix(BOXES_SUFFIX)
    stem = file.removesuffix(".npy") if file.endswith(".npy") else volume_stem(file)
    return stem.removesuffix("_detection_map") if stem and not stem.endswith("_label") else ""


def _in_folder(folder: Path, *, needs_result: bool) -> StoredPrediction | None:
    maps = [folder / name for name in (DETECTION_MAP_NAME, layout.DETECTION_MAP) if (folder / name).is_file()]
    has_result = (folder / RESULT_NAME).is_file()
    if not maps or (needs_result and not has_result):
        return None
    if not has_result:
        return StoredPrediction(detection_map=maps[0], likelihood=_read_likelihood(folder / layout.LIKELIHOOD))
    result, gland = read_result(folder / RESULT_NAME), folder / GLAND_MASK_NAME
    return StoredPrediction(
        detection_map=maps[0],
        likelihood=result.likelihood,
        gland_mask=gland if gland.is_file() else None,
        result=result,
    )


def _read_likelihood(path: Path) -> float | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Likelihood) if path.is_file() else None
    except msgspec.DecodeError as cause:
        raise InputError(f"{path} is not a bare number from 0 to 1 ({cause}): write it again.") from cause


def _failures(summary: Path, cases: Mapping[str, StoredPrediction]) -> dict[str, str]:
    """Why each case of the summary has no result for its latest input, though its folder may hold an earlier one."""
    unpadded = {name.lstrip("0"): name for name in cases}  # as a spreadsheet saves 001
    failures = {}
    for row in read_table(summary, keys=["case"]):
        written, status = row.text("case") or "", row.text("status")
        name = written if written in cases else written.removeprefix("'")  # the summary's guard against formulas
        if name not in cases and status in (Status.DONE, Status.EARLIER):
            name = unpadded.get(name, name)
        if status in (Status.FAILED, Status.OUTDATED):
            failures[name] = row.text("error") or "It failed."
        elif name and name not in cases:
            failures[name] = "The run did not reach it." if status == Status.PENDING else "Its files are missing."
    return failures
