"""Pairing exams with their labels, in each layout that `cspca prepare` takes. No scan or mask is opened."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from cspca.errors import InputError
from cspca.readers.cases import CaseSource, short_hash
from cspca.readers.discovery.names import safe_name, with_unique_names
from cspca.readers.discovery.search import find_cases
from cspca.readers.tables.joining import KEY_COLUMNS, match_rows
from cspca.readers.tables.table import Row, read_table
from cspca.readers.volumes.cases import manifest_cases
from cspca_training.labels.labelling import CaseLabels, patient_of
from cspca_training.labels.masks import mask_files
from cspca_training.labels.picai_labels import is_picai_labels, read_picai_labels
from cspca_training.labels.scribble_files import scribble_files
from cspca_training.labels.table import PROSTATE158_ANATOMY, with_row
from cspca_training.preparation.exclusions import Exclusion, Reason
from cspca_training.simulation.plan import is_simulated

PROSTATE158_TABLES = ("train.csv", "valid.csv", "test.csv")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """One exam and its labels."""

    source: CaseSource
    labels: CaseLabels

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def simulated(self) -> bool:
        return any(map(is_simulated, self.source.paths.values()))


@dataclass(frozen=True)
class _Found:
    """An exam. `rows` are those of the tables that speak of it; later ones win."""

    source: CaseSource
    patient: str
    rows: Sequence[Row] = ()


def find_entries(source: Path, *, labels: Path | None = None, scribbles: Path | None = None) -> list[Entry | Exclusion]:
    """Every exam in a source, and every scribble file that belongs to none."""
    found = _find_exams(source, exclude=scribbles)
    if labels and labels.is_file():
        found = _with_table(found, labels)
    folder = labels if labels and not labels.is_file() else _own_labels(source, beside=not (labels or scribbles))
    filed = {safe_name(name): case for name, case in _read_labels(folder).items()} if folder else {}
    drawn = _scribbles_beside(found, scribbles) if scribbles else {}
    names = {exam.source.name for exam in found}
    if without_scans := filed.keys() - names:
        log.info("%s has labels for %d more cases, whose scans are not in %s.", folder, len(without_scans), source)
    strays = [_stray(name, paths[0], names) for name, paths in drawn.items() if name not in names]
    return [*(_entry(exam, filed, drawn) for exam in found), *strays]


def _stray(name: str, scribbles: Path, exams: set[str]) -> Exclusion:
    """The example is the exam that the file most likely means, as when a viewer has added `-label` to its name."""
    example = max((exam for exam in exams if exam in name), key=len, default=min(exams))
    return Exclusion(name, Reason.FAILED, f"{scribbles} belongs to no exam: name it like one, such as {example}.")


def _entry(exam: _Found, filed: Mapping[str, CaseLabels], drawn: Mapping[str, tuple[Path, ...]]) -> Entry | Exclusion:
    case = exam.source
    if case.refusal:
        return Exclusion(case.name, Reason.FAILED, case.refusal)
    labels = replace(filed.get(case.name, CaseLabels(patient="", clinical=case.clinical)), patient=exam.patient)
    try:
        for row in exam.rows:
            labels = with_row(labels, row)
    except InputError as error:
        return Exclusion(case.name, Reason.FAILED, str(error))
    patient = _hashed_patient(case) or labels.patient
    labels = replace(labels, patient=patient, scribbles=(*labels.scribbles, *drawn.get(case.name, ())))
    if not (labels.lesion_mask or labels.scribbles or labels.positive is False):
        detail = "Nothing labels it: give it a mask or scribbles, or `no` under `cspca` in a table for --labels."
        return Exclusion(case.name, Reason.UNLABELLED, detail)
    return Entry(dataclasses.replace(case, clinical=labels.clinical), labels)


def _find_exams(source: Path, *, exclude: Path | None) -> list[_Found]:
    is_manifest = source.is_file() and source.suffix.lower() in (".csv", ".tsv")
    if tables := [source] if is_manifest else _prostate158_tables(source):
        cases = [case for table in tables for case in manifest_cases(table)]
        rows = [row for table in tables for row in read_table(table, keys=["t2w", "t2"])]
        if not rows:
            raise InputError(f"{tables[0]} has no rows: add one for each exam.")
        named = with_unique_names(cases, [case.name for case in cases])
        return [
            _Found(case, patient_of(listed.name), [row]) for case, listed, row in zip(named, cases, rows, strict=True)
        ]
    images = next((source / name for name in ("imagesTr", "images") if (source / name).is_dir()), source)
    return [_Found(case, patient_of(case.name)) for case in find_cases(images, exclude=exclude)]


def _prostate158_tables(source: Path) -> list[Path]:
    """They lie in the folder, or up to two levels down, depending on how its zips were unpacked."""
    paths = [path for depth in range(3) for name in PROSTATE158_TABLES for path in source.glob("*/" * depth + name)]
    return [path for path in paths if PROSTATE158_ANATOMY.encode() in path.read_bytes().lower()]


def _hashed_patient(case: CaseSource) -> str | None:
    """What stands for a DICOM study's patient ID, since data sets travel."""
    return short_hash(case.identity.patient_id, 12) if case.identity and case.identity.patient_id else None


def _with_table(found: Sequence[_Found], path: Path) -> list[_Found]:
    table = read_table(path, keys=KEY_COLUMNS)
    matches = match_rows([exam.source for exam in found], table)
    used = {row.line for rows in matches if isinstance(rows, list) for row in rows}
    if unused := [row for row in table if row.line not in used]:
        log.info("%d rows fit no exam. The first is %s.", len(unused), unused[0].place)
    return [_with_rows(exam, rows) for exam, rows in zip(found, matches, strict=True)]


def _with_rows(exam: _Found, rows: list[Row] | InputError) -> _Found:
    if isinstance(rows, list) and (others := [row for row in rows if row.cells != rows[0].cells]):
        rows = InputError(f"{rows[0].place} and line {others[0].line} give this case different values: keep one.")
    if isinstance(rows, InputError):
        return dataclasses.replace(exam, source=exam.source.refused(rows))
    return dataclasses.replace(exam, rows=[*exam.rows, *rows[:1]])


def _scribbles_beside(found: Sequence[_Found], folder: Path) -> dict[str, tuple[Path, ...]]:
    """Scribble files by case. They may lie among the scans, where the viewers save them by default."""
    scans = {path.resolve() for exam in found for path in exam.source.paths.values()}
    return {
        safe_name(name): files
        for name, paths in scribble_files(folder).items()
        if (files := tuple(path for path in paths if path.resolve() not in scans))
    }


def _own_labels(source: Path, *, beside: bool) -> Path | None:
    """An nnU-Net task's masks or, if the user has named no labels, a `picai_labels` in or beside the source."""
    if (source / "labelsTr").is_dir():
        return source / "labelsTr"
    places = [source / "picai_labels", source.resolve().parent / "picai_labels"] if beside and source.is_dir() else []
    return next(filter(is_picai_labels, places), None)


def _read_labels(folder: Path) -> dict[str, CaseLabels]:
    log.info("Reading labels from %s.", folder)
    if is_picai_labels(folder):
        return read_picai_labels(folder)
    if masks := mask_files(folder):
        return {name: CaseLabels(patient=patient_of(name), lesion_mask=path) for name, path in masks.items()}
    raise InputError(f"{folder} holds no labels: give a picai_labels checkout, a folder of <case>.nii.gz, or a CSV.")
