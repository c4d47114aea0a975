"""The exams of a source, in each layout that `cspca prepare` takes, with the table rows that speak of them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cspca.errors import InputError
from cspca.readers.cases import CaseSource
from cspca.readers.discovery.names import with_unique_names
from cspca.readers.discovery.search import find_cases
from cspca.readers.tables.clinical import warn_of_unclear_headings
from cspca.readers.tables.joining import ACCESSION, CASE, KEY_COLUMNS, STUDY_UID, match_rows
from cspca.readers.tables.sheets import is_table
from cspca.readers.tables.table import Row, Table, read_table
from cspca.readers.volumes.cases import manifest_cases
from cspca_training.labels.table import PROSTATE158_ANATOMY

PROSTATE158_TRAINING = ("train.csv", "valid.csv")
PROSTATE158_TEST = ("test.csv",)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ListedExam:
    """An exam that has been found.

    Attributes:
        listed_name: Its name in its source, which two rows of a manifest may share.
        rows: Those of the tables that speak of it. Later ones win.
    """

    source: CaseSource
    listed_name: str
    rows: Sequence[Row] = ()


def find_exams(source: Path, *, series: Path | None, exclude: Path | None, workers: int) -> list[ListedExam]:
    """The exams of a folder or a manifest. The options are as in `find_cases`."""
    manifests = [source] if is_table(source) else _prostate158_tables(source)
    if not manifests:
        images = next((source / name for name in ("imagesTr", "images") if (source / name).is_dir()), source)
        cases = find_cases(images, series=series, exclude=exclude, workers=workers)
        return [ListedExam(case, case.name) for case in cases]
    if series:
        raise InputError(f"{series} chooses DICOM series, but {manifests[0]} names its scans: leave out --series.")
    cases = [case for path in manifests for case in manifest_cases(path)]
    rows = [row for path in manifests for row in read_table(path, keys=["t2w", "t2"])]
    if not rows:
        raise InputError(f"{manifests[0]} has no rows: add one for each exam.")
    named = with_unique_names(cases, [case.name for case in cases])
    return [ListedExam(case, listed.name, [row]) for case, listed, row in zip(named, cases, rows, strict=True)]


def with_table(exams: Sequence[ListedExam], path: Path) -> list[ListedExam]:
    """The exams, each with its row of a table. One whose row is in doubt is refused."""
    table = read_table(path, keys=KEY_COLUMNS)
    warn_of_unclear_headings(table)
    sources = [exam.source for exam in exams]
    matches = match_rows(sources, _without_pseudonyms(table, sources))
    used = {row.index for rows in matches if isinstance(rows, list) for row in rows}
    unused = [row for row in table if row.index not in used]
    if unused:
        log.info("%d rows fit no exam. The first is %s.", len(unused), unused[0].place)
    return [_with_rows(exam, rows, table) for exam, rows in zip(exams, matches, strict=True)]


def _without_pseudonyms(table: Table, sources: Sequence[CaseSource]) -> Table:
    """The table less a `patient` column of the user's own codes, which groups exams and does not identify them."""
    recorded = {source.identity.patient_id.casefold() for source in sources if source.identity} - {""}
    columns = table.named("patient")
    cells = {cell.casefold() for column in columns for cell in column.cells}
    if not recorded or cells & recorded or not table.has(*CASE, *ACCESSION, *STUDY_UID):
        return table
    return replace(table, columns=tuple(column for column in table.columns if column not in columns))


def _with_rows(exam: ListedExam, matches: list[Row] | InputError, table: Table) -> ListedExam:
    if isinstance(matches, InputError):
        return replace(exam, source=exam.source.refused(matches))
    rows = [table.rows[match.index] for match in matches]
    differing = [row for row in rows if row.cells != rows[0].cells]
    if differing:
        reason = f"{rows[0].place} and line {differing[0].line} give this case different values: keep one."
        return replace(exam, source=exam.source.refused(reason))
    return replace(exam, rows=[*exam.rows, *rows[:1]])


def _prostate158_tables(source: Path) -> list[Path]:
    """Its training tables. The test table is used only where it is alone, so that it cannot join the folds unasked."""
    training, test = (_tables_named(source, names) for names in (PROSTATE158_TRAINING, PROSTATE158_TEST))
    if training and test:
        log.info("The test studies of %s are left out: prepare that file into a data set of its own.", test[0])
    return training or test


def _tables_named(source: Path, names: Sequence[str]) -> list[Path]:
    """They lie in the folder, or up to two levels down, depending on how the zips were unpacked."""
    paths = [path for depth in range(3) for name in names for path in source.glob("*/" * depth + name)]
    return [path for path in paths if PROSTATE158_ANATOMY.encode() in path.read_bytes().lower()]
