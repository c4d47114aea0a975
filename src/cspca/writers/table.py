"""CSV files that a spreadsheet opens safely."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from cspca.system.storage import whole_file

Cell = str | float | None
FORMULA_STARTS = ("=", "+", "-", "@")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Cell]]) -> None:
    """Write rows by column name. Cells that are missing or None stay empty."""
    with whole_file(path) as partial, partial.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({column: _inert(cell) for column, cell in row.items()} for row in rows)


def _inert(cell: Cell) -> Cell:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS) else cell
