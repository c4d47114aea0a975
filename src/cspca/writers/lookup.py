"""`lookup.csv`: the one table that ties the names of cases to patients."""

from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path

from cspca.errors import InputError
from cspca.readers.cases import Identity
from cspca.readers.tables.table import Row, read_table
from cspca.writers.table import as_written, write_table

LOOKUP_NAME = "lookup.csv"
COLUMNS = ("case", "patient_id", "accession_number", "study_uid", "source_path", "study_date")


def write_lookup(patients: Mapping[str, Identity], path: Path) -> None:
    rows = (
        (case, patient.patient_id, patient.accession_number, patient.study_uid, patient.path, patient.study_date)
        for case, patient in sorted(patients.items())
    )
    write_table(path, COLUMNS, (dict(zip(COLUMNS, row, strict=True)) for row in rows))


def read_lookup(path: str | PathLike[str]) -> dict[str, Identity]:
    """Whose study each case is. The table may be of format 1, which has no dates, or saved again by a spreadsheet."""
    return {
        _cell(row, "case"): Identity(
            patient_id=_cell(row, "patient_id"),
            accession_number=_cell(row, "accession_number"),
            study_uid=_cell(row, "study_uid"),
            path=_cell(row, "source_path"),
            study_date=_study_date(row),
        )
        for row in read_table(path, keys=["case"])
    }


def _cell(row: Row, name: str) -> str:
    columns = row.table.named(name)
    return as_written(row[columns[0]]) if columns else ""


def _study_date(row: Row) -> str:
    """Empty where a spreadsheet has left it unreadable, or open to two readings."""
    with suppress(InputError):
        days = row.dates("study_date")
        if len(days) == 1:
            return min(days).isoformat()
    return ""
