"""Keeping what a user has changed in files that cspca wrote."""

import csv
import logging
import shutil
from collections import defaultdict
from collections.abc import Collection
from itertools import count
from pathlib import Path

from cspca.errors import InputError
from cspca.readers.tables.table import Table, read_table
from cspca.writers.table import write_table

logger = logging.getLogger(__name__)


def keep_copy(path: Path) -> None:
    """Copy a file that is about to be replaced: `summary.csv` to `summary-kept-1.csv`, or to the next free number."""
    names = (path.with_stem(f"{path.stem}-kept-{number}") for number in count(1))
    copy = next(name for name in names if not name.exists())
    shutil.copy2(path, copy)
    logger.info("%s may have been edited, so a copy is kept as %s.", path, copy.name)


def carry_added_columns(previous: Path, new: Path) -> None:
    """Add the columns that a user added to the previous table of cases to the new one, each cell on its case's row."""
    try:
        table = read_table(previous, keys=["case"])
    except InputError:  # it is gone, or is no table of cases any more
        return
    with new.open(encoding="utf-8", newline="") as file:
        reader = csv.DictReader(file)
        rows, own_headings = list(reader), list(reader.fieldnames or ())
    added = [column.heading for column in table.columns if column.heading not in own_headings]
    if added:
        cells = _cells_by_case(table, added, cases={row["case"] for row in rows})
        write_table(new, [*own_headings, *dict.fromkeys(added)], [row | cells.pop(row["case"], {}) for row in rows])


def _cells_by_case(table: Table, headings: Collection[str], *, cases: set[str]) -> dict[str, dict[str, str]]:
    """A spreadsheet saves the case 007 as 7, which is followed as long as no other case could be meant."""
    spellings = defaultdict(list)
    for case in cases:
        spellings[case.lstrip("0")].append(case)
    columns = [column for column in table.columns if column.heading in headings]
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for row in table:
        name = row[table.named("case")[0]]
        case = spellings[name][0] if len(spellings[name]) == 1 else name
        cells[case] = {column.heading: row[column] for column in columns if row[column]} | cells[case]
    return cells
