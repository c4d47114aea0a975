"""What predictions are scored against: a prepared data set, `picai_labels`, a folder of masks, or a biopsy sheet."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cspca.errors import InputError
from cspca.imaging.geometry import Geometry
from cspca_training.dataset import INDEX_NAME, Annotation, Case, Dataset
from cspca_training.labels.drawing import Drawing
from cspca_training.labels.labelling import CaseLabels, patients_by_name
from cspca_training.labels.legend import NO_LEGEND, Legend
from cspca_training.labels.masks import mask_files, read_gland_mask, read_lesion_mask
from cspca_training.labels.picai_labels import is_picai_labels, read_picai_labels
from cspca_training.simulation.plan import is_simulated

DrawingReader = Callable[[Geometry | None], Drawing]
"""Reads a mask. The argument is the grid for one that was saved with no geometry."""


@dataclass(frozen=True, kw_only=True)
class LabelledCase:
    """One case's truth. Masks are read on demand.

    Attributes:
        annotation: `MASK` stands for a negative case too, if the mask turns out to be empty.
        lesions: It raises `Unlabelled` if the mask does not tell. A biopsy result has none.
        proposed: How many of its scribbles a model proposed and a reader accepted.
    """

    patient: str
    simulated: bool
    annotation: Annotation
    lesions: DrawingReader | None = None
    gland: DrawingReader | None = None
    proposed: int = 0
    pirads: float | None = None
    psa_density: float | None = None


@dataclass(frozen=True, kw_only=True)
class GroundTruth:
    """The truth of many cases.

    Attributes:
        is_archive: It covers far more than any one test, so that most of it will have no prediction.
        unlabelled: For predicted cases that a sheet has no diagnosis for, why not.
        unmatched_rows: The IDs in a sheet's rows that fit no predicted case, by line.
        warnings: What to know of how it was read.
    """

    path: Path
    cases: Mapping[str, LabelledCase]
    is_archive: bool = False
    is_sheet: bool = False
    unlabelled: Mapping[str, str] = field(default_factory=dict)
    unmatched_rows: Mapping[int, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()


def open_labels(folder: Path, legend: Legend = NO_LEGEND) -> GroundTruth:
    """The truth in a prepared data set, a `picai_labels` checkout or a folder of masks."""
    if not folder.exists():
        raise InputError(f"{folder} does not exist: check the path after --truth.")
    if (folder / INDEX_NAME).is_file() and (folder / "cases").is_dir():
        dataset = Dataset.open(folder)
        return GroundTruth(path=folder, cases={case.name: _prepared(dataset, case) for case in dataset.cases})
    checkout = next((each for each in (folder, folder / "picai_labels") if is_picai_labels(each)), None)
    labels = read_picai_labels(checkout) if checkout else _masks(folder)
    if not labels:
        raise InputError(
            f"{folder} holds no labels: name a table of biopsy results (.csv or .xlsx), a picai_labels checkout, "
            "a prepared data set, or a folder of <case>.nii.gz masks."
        )
    simulated = is_simulated(folder)
    cases = {name: _in_files(files, legend, simulated=simulated) for name, files in labels.items()}
    return GroundTruth(path=folder, cases=cases, is_archive=checkout is not None)


def _masks(folder: Path) -> dict[str, CaseLabels]:
    """Masks named by their case or, as picai_eval has them beside detection maps, `<case>_label`."""
    files = mask_files(folder)
    suffixed = {name.removesuffix("_label"): path for name, path in files.items() if name.endswith("_label")}
    twice = sorted(suffixed.keys() & files.keys())
    if twice:
        raise InputError(f"{files[twice[0]]} and {suffixed[twice[0]].name} are two masks for one case: remove one.")
    masks = suffixed | {name: path for name, path in files.items() if not name.endswith(("_label", "_detection_map"))}
    patients = patients_by_name(masks)
    return {name: CaseLabels(patient=patients[name], lesion_mask=path) for name, path in masks.items()}


def _in_files(labels: CaseLabels, legend: Legend, *, simulated: bool) -> LabelledCase:
    gland_mask = labels.gland_mask
    return LabelledCase(
        patient=labels.patient,
        simulated=simulated,
        annotation=Annotation.MASK,
        lesions=lambda grid: read_lesion_mask(labels, legend=legend, scan=grid),
        gland=(lambda grid: read_gland_mask(gland_mask, scan=grid)) if gland_mask else None,
    )


def _prepared(dataset: Dataset, case: Case) -> LabelledCase:
    return LabelledCase(
        patient=case.patient,
        simulated=case.simulated,
        annotation=case.annotation,
        lesions=lambda _: Drawing(dataset.truth(case).lesion, case.native),
        gland=lambda _: Drawing(dataset.truth(case).gland, case.native),
        proposed=case.proposed,
    )
