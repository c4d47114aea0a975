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
        writer.writerow({column: _inert(column) for column in columns})
        writer.writerows({column: _inert(cell) for column, cell in row.items()} for row in rows)


def as_written(cell: str) -> str:
    """The text that `write_table` was given for a cell."""
    text = cell.removeprefix("'")
    return text if _is_formula(text) else cell


def _inert(cell: Cell) -> Cell:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    return f"'{cell}" if isinstance(cell, str) and _is_formula(cell) else cell


def _is_formula(text: str) -> bool:
    return text.lstrip().startswith(FORMULA_STARTS)
