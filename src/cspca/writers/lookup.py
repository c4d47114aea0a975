"""`lookup.csv`: the one table that ties the hashed names of DICOM cases to patients."""

import csv
from collections.abc import Mapping
from pathlib import Path

from cspca.errors import CspcaError
from cspca.readers.cases import Identity
from cspca.writers.table import Cell, write_table

LOOKUP_NAME = "lookup.csv"
COLUMNS = ("case", "patient_id", "accession_number", "study_uid", "source_path")


def write_lookup(identities: Mapping[str, Identity], path: Path, *, previous: Path) -> None:
    """Write these cases' rows, and keep the other rows of `previous`: nothing else says whose those results are."""
    rows = _read(previous) if previous.exists() else {}
    for case, identity in identities.items():
        cells = (case, identity.patient_id, identity.accession_number, identity.study_uid, identity.path)
        rows[case] = dict(zip(COLUMNS, cells, strict=True))
    write_table(path, COLUMNS, (rows[case] for case in sorted(rows)))


def _read(path: Path) -> dict[str, Mapping[str, Cell]]:
    edited = CspcaError(f"{path} has been edited, and rewriting it would lose that: move it elsewhere and run again.")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file)
            rows = list(reader)
    except UnicodeDecodeError as cause:
        raise edited from cause
    if tuple(reader.fieldnames or ()) != COLUMNS or any(None in row for row in rows):
        raise edited
    return {row["case"]: row for row in rows}
