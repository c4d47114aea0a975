"""Pairing exams with their label files. No scan or mask is opened."""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.readers.cases import CaseSource
from cspca.readers.discovery.names import safe_name
from cspca.review.marks import read_marks
from cspca_training.labels.labelling import CaseLabels, Unlabelled
from cspca_training.labels.masks import mask_files
from cspca_training.labels.picai_labels import is_picai_labels, read_picai_labels
from cspca_training.labels.reviews import is_results_folder, review_files
from cspca_training.labels.scribble_files import scribble_files
from cspca_training.labels.table import with_row
from cspca_training.preparation.exams import ListedExam, find_exams, with_table
from cspca_training.preparation.exclusions import Exclusion, Reason
from cspca_training.preparation.patients import patients_of
from cspca_training.simulation.plan import is_simulated

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CaseInput:
    """One exam and its labels, not yet read."""

    source: CaseSource
    labels: CaseLabels

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def simulated(self) -> bool:
        identity = self.source.identity
        study = [Path(identity.path)] if identity and self.source.is_dicom else []
        return any(map(is_simulated, [*self.source.paths.values(), *study]))


def find_inputs(
    source: Path,
    *,
    labels: Sequence[Path] = (),
    scribbles: Path | None = None,
    series: Path | None = None,
    workers: int = 1,
) -> list[CaseInput | Exclusion]:
    """Every exam in a source, and every scribble file that belongs to none. See `cspca prepare` for the options."""
    tables = [path for path in labels if path.is_file()]
    results = [path for path in labels if path not in tables and is_results_folder(path)]
    folders = [path for path in labels if path not in tables + results]
    if len(folders) > 1:
        raise InputError(f"{folders[0]} and {folders[1]} would both give the lesion masks: give --labels one of them.")

    exams = find_exams(source, series=series, exclude=scribbles, workers=workers)
    for table in tables:
        exams = with_table(exams, table)
    names = {exam.source.name for exam in exams}
    folder = folders[0] if folders else _own_labels(source, beside=not (labels or scribbles))
    filed = _read_folder(folder, names) if folder else {}
    drawn = _scribbles_beside(exams, scribbles) if scribbles else {}
    reviews = _reviews(results, names)

    found = []
    for exam in exams:
        name = exam.source.name
        files = filed.get(name, CaseLabels(patient=""))
        files = replace(files, patient="", scribbles=drawn.get(name, ()), reviews=tuple(reviews.get(name, ())))
        found.append(_case_input(exam, files))
    strays = [_stray(name, paths[0], names) for name, paths in drawn.items() if name not in names]
    return [*_with_patients(found, exams), *strays]


def _case_input(exam: ListedExam, labels: CaseLabels) -> CaseInput | Exclusion:
    source = exam.source
    if source.refusal:
        return Exclusion(source.name, Reason.FAILED, source.refusal)
    try:
        if labels.clinical == Clinical():
            labels = replace(labels, clinical=source.clinical)
        for row in exam.rows:
            labels = with_row(labels, row)
        _check_labelled(labels)
    except InputError as error:
        return Exclusion.of(source.name, error)
    return CaseInput(dataclasses.replace(source, clinical=labels.clinical), labels)


def _check_labelled(labels: CaseLabels) -> None:
    reviews = [read_marks(path) for path in labels.reviews]
    is_reviewed = any(review.is_finished for review in reviews)
    if labels.lesion_mask or labels.scribbles or is_reviewed or labels.positive is not None:
        return
    if reviews:
        raise Unlabelled(f"Its review is {reviews[0].status}: finish it in `cspca review`.")
    raise Unlabelled("Nothing labels it: review it, give it a mask or scribbles, or give its diagnosis in a table.")


def _with_patients(found: list[CaseInput | Exclusion], exams: Sequence[ListedExam]) -> list[CaseInput | Exclusion]:
    stated = {case.name: case.labels.patient for case in found if isinstance(case, CaseInput) and case.labels.patient}
    patients = patients_of(exams, stated)
    return [
        CaseInput(case.source, replace(case.labels, patient=patients[case.name]))
        if isinstance(case, CaseInput)
        else case
        for case in found
    ]


def _stray(name: str, scribbles: Path, exams: set[str]) -> Exclusion:
    """A file that belongs to no exam, with the exam that it most likely means, as when `-label` was added to it."""
    example = max((exam for exam in exams if exam in name), key=len, default=min(exams))
    return Exclusion(name, Reason.FAILED, f"{scribbles} belongs to no exam: name it like one, such as {example}.")


def _scribbles_beside(exams: Sequence[ListedExam], folder: Path) -> dict[str, tuple[Path, ...]]:
    """Scribble files by case. They may lie among the scans, where the viewers save them by default."""
    scans = {path.resolve() for exam in exams for path in exam.source.paths.values()}
    files = {
        safe_name(name): tuple(path for path in paths if path.resolve() not in scans)
        for name, paths in scribble_files(folder).items()
    }
    return {name: paths for name, paths in files.items() if paths}


def _reviews(results: Sequence[Path], names: set[str]) -> Mapping[str, list[Path]]:
    reviews: defaultdict[str, list[Path]] = defaultdict(list)
    for folder in results:
        files = review_files(folder)
        if not files:
            raise InputError(f"{folder} holds results that nobody has marked: run `cspca review {folder}` first.")
        absent = sorted(files.keys() - names)
        if absent:
            advice = "To use them, give the same input as to `cspca predict`."
            log.warning("%s has marks for %d other cases, such as %s. %s", folder, len(absent), absent[0], advice)
        for name, paths in files.items():
            reviews[name] += paths
    return reviews


def _own_labels(source: Path, *, beside: bool) -> Path | None:
    """An nnU-Net task's masks or, if the user has named no labels, a `picai_labels` in or beside the source."""
    if (source / "labelsTr").is_dir():
        return source / "labelsTr"
    places = [source / "picai_labels", source.resolve().parent / "picai_labels"] if beside and source.is_dir() else []
    return next(filter(is_picai_labels, places), None)


def _read_folder(folder: Path, names: set[str]) -> dict[str, CaseLabels]:
    log.info("Reading labels from %s.", folder)
    if is_picai_labels(folder):
        labels = read_picai_labels(folder)
    else:
        labels = {
            safe_name(name): CaseLabels(patient="", lesion_mask=path) for name, path in mask_files(folder).items()
        }
    if not labels:
        raise InputError(
            f"{folder} holds no labels: give a reviewed folder of results, a picai_labels checkout, a folder of "
            "<case>.nii.gz masks, or a table."
        )
    if labels.keys() - names:
        log.info("It has labels for %d more cases, whose scans are not in the source.", len(labels.keys() - names))
    return labels
