"""Finding each case's prediction in a folder, whether `cspca predict` or another tool wrote it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

import msgspec

from cspca.challenge import layout
from cspca.errors import InputError
from cspca.model.manifest import MANIFEST_NAME, Manifest, ModelIdentity, read_manifest
from cspca.readers.tables.table import read_table
from cspca.readers.volumes.images import volume_stem
from cspca.writers.maps import DETECTION_MAP_NAME, GLAND_MASK_NAME
from cspca.writers.result import RESULT_NAME, read_result
from cspca.writers.summary import SUMMARY_NAME, Status
from cspca_training.evaluation.boxes import BOXES_SUFFIX

Likelihood = Annotated[float, msgspec.Meta(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class Output:
    """One case's files. With no `likelihood`, the case's score is the highest in its map."""

    detection_map: Path
    likelihood: float | None = None
    gland_mask: Path | None = None
    model: ModelIdentity | None = None
    is_determined: bool = True
    used_density: bool = False


@dataclass(frozen=True, kw_only=True)
class OutputSet:
    """A folder of predictions.

    Attributes:
        failures: For each case that the model was given and that has no prediction, why.
        has_summary: Whether the folder records which cases the model was given.
    """

    folder: Path
    cases: Mapping[str, Output]
    failures: Mapping[str, str]
    has_summary: bool
    manifest: Manifest | None

    @property
    def given(self) -> set[str]:
        return {*self.cases, *self.failures}

    def trained_on(self, case: str, patient: str) -> bool | None:
        """Whether a network that predicted the case had trained on it or its patient. Only the latest model can tell.

        A folder of masks does not know the patient IDs that a table or DICOM gave, so the case's name counts too.
        """
        model = self.cases[case].model if case in self.cases else None
        if self.manifest is None or model is None or model.digest != self._digest:
            return None
        return any(self.manifest.trained_on(name, model.folds) for name in (patient, case))

    @cached_property
    def _digest(self) -> str | None:
        return self.manifest.identity().digest if self.manifest else None


def open_outputs(folder: Path) -> OutputSet:
    is_ours = (folder / MANIFEST_NAME).is_file() or any(folder.glob(f"*/{RESULT_NAME}"))
    has_summary = is_ours and (folder / SUMMARY_NAME).is_file()
    cases: dict[str, Output] = {}
    for path in sorted(folder.glob("[!.]*")):
        name = path.name if path.is_dir() else _case_of(path.name)
        output = _in_folder(path, ours=has_summary) if path.is_dir() else Output(detection_map=path)
        if name and output and (first := cases.setdefault(name, output)) is not output:
            raise InputError(f"{first.detection_map} and {path.name} are two predictions for {name}: remove one.")
    failures = _failures(folder / SUMMARY_NAME, cases) if has_summary else {}
    if not cases and not failures:
        raise InputError(
            f"{folder} holds no predictions: name the output of `cspca predict`, RUN/oof, or a folder of "
            "<case>_detection_map.nii.gz files."
        )
    return OutputSet(
        folder=folder,
        cases={name: output for name, output in cases.items() if name not in failures},
        failures=failures,
        has_summary=has_summary,
        manifest=read_manifest(folder) if (folder / MANIFEST_NAME).is_file() else None,
    )


def _case_of(file: str) -> str | None:
    """The case that a file is the prediction of. Masks that lie among the maps are nobody's."""
    if file.endswith(BOXES_SUFFIX):
        return file.removesuffix(BOXES_SUFFIX)
    stem = file.removesuffix(".npy") if file.endswith(".npy") else volume_stem(file)
    return stem.removesuffix("_detection_map") if stem and not stem.endswith("_label") else None


def _in_folder(folder: Path, *, ours: bool) -> Output | None:
    path = next(
        (folder / name for name in (DETECTION_MAP_NAME, layout.DETECTION_MAP) if (folder / name).is_file()), None
    )
    if path is None:
        return None
    if not (folder / RESULT_NAME).is_file():
        return None if ours else Output(detection_map=path, likelihood=_likelihood(folder / layout.LIKELIHOOD))
    result, gland = read_result(folder / RESULT_NAME), folder / GLAND_MASK_NAME
    return Output(
        detection_map=path,
        likelihood=result.likelihood,
        gland_mask=gland if gland.is_file() else None,
        model=result.model,
        is_determined=result.is_determined,
        used_density=result.psa_density is not None,
    )


def _likelihood(path: Path) -> float | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Likelihood) if path.is_file() else None
    except msgspec.DecodeError as cause:
        raise InputError(f"{path} is not a bare number from 0 to 1 ({cause}): write it again.") from cause


def _failures(summary: Path, cases: Mapping[str, Output]) -> dict[str, str]:
    failures = {}
    for row in read_table(summary, keys=["case"]):
        written, status = row.text("case") or "", row.text("status")
        name = written if written in cases else written.removeprefix("'")  # the summary's guard against formulas
        if status == Status.FAILED:
            failures[name] = row.text("error") or "It failed."
        elif name and name not in cases:
            failures[name] = "The run did not reach it." if status == Status.PENDING else "Its files are missing."
    return failures
