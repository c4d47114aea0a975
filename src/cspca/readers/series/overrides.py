"""The table in which a user names the series to use."""

from collections.abc import Sequence
from pathlib import Path

from cspca.errors import InputError
from cspca.imaging.scans import Scan
from cspca.readers.cases import CaseSource
from cspca.readers.series.choice import with_scans
from cspca.readers.series.study import Study
from cspca.readers.tables.joining import KEY_COLUMNS, match_rows
from cspca.readers.tables.table import Row, read_table
from cspca.readers.volumes.naming import WORDS


def cases_of(studies: Sequence[Study], *, series: Path | None) -> list[CaseSource]:
    """Each study's case with its scans chosen, by the table `series` where that names them."""
    rows = _rows_of([study.case for study in studies], series) if series else [[] for _ in studies]
    return [_case_of(study, its_rows) for study, its_rows in zip(studies, rows, strict=True)]


def _case_of(study: Study, rows: list[Row]) -> CaseSource:
    try:
        return with_scans(study, _overrides(rows))
    except InputError as error:
        return study.case.refused(error)


def _rows_of(cases: Sequence[CaseSource], path: Path) -> list[list[Row]]:
    """Each case's rows. A row that names no case is a mistake that would go unseen, so it stops the run."""
    table = read_table(path, keys=KEY_COLUMNS)
    if not table.has(*(word for words in WORDS.values() for word in words)):
        raise InputError(f"{path} has no column named t2w, adc or hbv: add one, holding series numbers.")
    matched = []
    for rows in match_rows(cases, table):
        if isinstance(rows, InputError):
            raise rows
        matched.append(rows)
    used = {row for rows in matched for row in rows}
    for row in table:
        if row not in used and _overrides([row]):
            raise InputError(f"{row.place} names no study in the input: correct the row, or remove it.")
    return matched


def _overrides(rows: list[Row]) -> dict[Scan, str]:
    overrides: dict[Scan, str] = {}
    for row in rows:
        for scan in Scan:
            key = row.text(*WORDS[scan])
            if key and overrides.setdefault(scan, key) != key:
                raise InputError(f"{row.place} names a second {scan} series for this case: keep one.")
    return overrides
