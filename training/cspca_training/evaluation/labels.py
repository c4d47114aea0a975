"""The truth that `cspca evaluate` scores against: a prepared data set, `picai_labels`, or a folder of masks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cspca.errors import InputError
from cspca_training.dataset import INDEX_NAME, Annotation, Case, Dataset
from cspca_training.evaluation.maps import read_drawing
from cspca_training.labels.labelling import CaseLabels, patient_of
from cspca_training.labels.masks import Drawing, mask_files, read_lesion_mask
from cspca_training.labels.picai_labels import is_picai_labels, read_picai_labels
from cspca_training.simulation.plan import is_simulated


@dataclass(frozen=True, kw_only=True)
class LabelledCase:
    """One case's truth, which is read on demand. `lesions` raises `Unlabelled` if there turns out to be none."""

    patient: str
    simulated: bool
    scribbled: bool = False
    lesions: Callable[[], Drawing]
    gland: Callable[[], Drawing] | None


@dataclass(frozen=True, kw_only=True)
class LabelSet:
    """`is_archive` says that the labels cover far more than any one test, so that most will have no prediction."""

    folder: Path
    cases: Mapping[str, LabelledCase]
    is_archive: bool = False


def open_labels(folder: Path) -> LabelSet:
    if (folder / INDEX_NAME).is_file() and (folder / "cases").is_dir():
        dataset = Dataset.open(folder)
        return LabelSet(folder=folder, cases={case.name: _prepared(dataset, case) for case in dataset.cases})
    checkout = next((each for each in (folder, folder / "picai_labels") if is_picai_labels(each)), None)
    labels = read_picai_labels(checkout) if checkout else _masks(folder)
    if not labels:
        raise InputError(
            f"{folder} holds no labels: name a picai_labels checkout, a prepared data set, or a folder of "
            "<case>.nii.gz masks."
        )
    simulated = is_simulated(folder)
    cases = {name: _in_files(files, simulated=simulated) for name, files in labels.items()}
    return LabelSet(folder=folder, cases=cases, is_archive=checkout is not None)


def _masks(folder: Path) -> dict[str, CaseLabels]:
    """Masks named by their case or, as picai_eval has them beside detection maps, `<case>_label`."""
    files = mask_files(folder)
    suffixed = {name.removesuffix("_label"): path for name, path in files.items() if name.endswith("_label")}
    if twice := sorted(suffixed.keys() & files.keys()):
        raise InputError(f"{files[twice[0]]} and {suffixed[twice[0]].name} are two masks for one case: remove one.")
    masks = suffixed | {name: path for name, path in files.items() if not name.endswith(("_label", "_detection_map"))}
    return {name: CaseLabels(patient=patient_of(name), lesion_mask=path) for name, path in masks.items()}


def _in_files(labels: CaseLabels, *, simulated: bool) -> LabelledCase:
    return LabelledCase(
        patient=labels.patient,
        simulated=simulated,
        lesions=partial(read_lesion_mask, labels, read=read_drawing),
        gland=partial(read_drawing, labels.gland_mask) if labels.gland_mask else None,
    )


def _prepared(dataset: Dataset, case: Case) -> LabelledCase:
    return LabelledCase(
        patient=case.patient,
        simulated=case.simulated,
        scribbled=case.annotation is Annotation.SCRIBBLES,
        lesions=lambda: Drawing(dataset.truth(case).lesion, case.native),
        gland=lambda: Drawing(dataset.truth(case).gland, case.native),
    )
