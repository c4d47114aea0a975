"""Tables as people and spreadsheets save them: rows whose cells are asked for by heading."""

import csv
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

from cspca.errors import InputError
from cspca.readers.tables.cells import dates_in, has_decimal_comma, is_blank, number_in
from cspca.readers.tables.sheets import CsvSheet, Record, Worksheet, read_sheets

MOST_TITLE_ROWS = 50
BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")


@dataclass(frozen=True, eq=False)
class Column:
    """One column's heading as it is written, and its cells."""

    heading: str
    cells: tuple[str, ...]

    @cached_property
    def has_decimal_commas(self) -> bool:
        return any(map(has_decimal_comma, self.cells))

    @cached_property
    def date_formats(self) -> set[str]:
        """The formats that some cell can only be read in. They settle whether the day or the month comes first."""
        readings = map(dates_in, set(self.cells))
        return {form for dates in readings if len(dates) == 1 for form in dates}


@dataclass(frozen=True, eq=False)
class Table:
    """A column is asked for by one or more names, in any letter case, with or without spaces and underscores.

    Attributes:
        lines: Each row's line in the file, or None for values that come from no table.
    """

    path: Path
    columns: tuple[Column, ...]
    lines: tuple[int | None, ...]

    def __iter__(self) -> Iterator["Row"]:
        return iter(self.rows)

    @cached_property
    def rows(self) -> tuple["Row", ...]:
        return tuple(Row(self, index) for index in range(len(self.lines)))

    def has(self, *names: str) -> bool:
        """Whether any of these columns is there."""
        return any(map(self.named, names))

    def named(self, name: str) -> list[Column]:
        """The columns whose heading is this name, with or without its text in brackets."""
        return self._by_name.get(column_name(name), [])

    @cached_property
    def _by_name(self) -> dict[str, list[Column]]:
        columns = defaultdict(list)
        for column in self.columns:
            for name in _names_of(column.heading):
                columns[name].append(column)
        return columns


@dataclass(frozen=True)
class Row:
    table: Table
    index: int

    @property
    def path(self) -> Path:
        return self.table.path

    @property
    def line(self) -> int | None:
        return self.table.lines[self.index]

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}" if self.line else str(self.path)

    @property
    def cells(self) -> dict[str, str]:
        """The cells that are not empty, by column name."""
        return {column_name(column.heading): self[column] for column in self.table.columns if self[column]}

    def __getitem__(self, column: Column) -> str:
        return column.cells[self.index]

    def text(self, *names: str) -> str | None:
        """The first of these columns that has a value. Leading zeros are kept; `N/A` and its like are no value."""
        column = self._filled(names)
        return self[column] if column else None

    def number(self, *names: str) -> float | None:
        """The first of these columns that has a value, as a number with a decimal point or comma."""
        column = self._filled(names)
        if not column:
            return None
        try:
            return number_in(self[column], decimal_commas=column.has_decimal_commas)
        except ValueError as cause:
            raise self.error(column, str(cause)) from None

    def dates(self, *names: str) -> frozenset[date]:
        """The date in the first of these columns that has a value, or both where day and month cannot be told apart."""
        column = self._filled(names)
        if not column:
            return frozenset()
        readings = dates_in(self[column])
        if not readings:
            raise self.error(column, "is not a date, so write it like 2024-01-31")
        return frozenset(readings[form] for form in readings.keys() & column.date_formats or readings)

    def error(self, column: Column, reason: str) -> InputError:
        """A refusal of one cell. `reason` ends the sentence."""
        return InputError(f"{self.place}: the {column.heading} {self[column]!r} {reason}.")

    def _filled(self, names: Sequence[str]) -> Column | None:
        for name in names:
            filled = [column for column in self.table.named(name) if not is_blank(self[column])]
            if len({self[column] for column in filled}) > 1:
                raise InputError(f"{self.place} has different values in two columns named {name}: rename one of them.")
            if filled:
                return filled[0]
        return None


@lru_cache(maxsize=2**10)
def column_name(heading: str) -> str:
    """A heading's letters and digits in lower case, without its text in brackets: `Case (study)` is `case`."""
    return letters_of(BRACKETS.sub("", heading))


def letters_of(text: str) -> str:
    """All letters and digits, in lower case: `PSAD (ng/mL²)` is `psadngml2`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text)).casefold()


def read_table(path: str | os.PathLike[str], *, keys: Sequence[str]) -> Table:
    """Read a CSV file or workbook, from the first row that names one of the columns in `keys`."""
    path = Path(path)
    wanted = set(map(column_name, keys))
    try:
        headers = [(sheet, _header(sheet, wanted)) for sheet in read_sheets(path)]
        found = [(sheet, header) for sheet, header in headers if header]
        if not found:
            raise InputError(f"{path} has no column named {' or '.join(keys[:3])}: add one.")
        if len(found) > 1 and found[0][0].name:
            names = " and ".join(repr(sheet.name) for sheet, _ in found)
            raise InputError(f"{path} has cases on the sheets {names}: save the one that you mean as its own file.")
        sheet, header = max(found, key=lambda each: len(each[1][1]))
        return _table(path, sheet, header)
    except csv.Error as cause:
        raise InputError(f"{path} is not a valid table ({cause}): save it again as CSV or .xlsx.") from cause


def _names_of(heading: str) -> set[str]:
    return {column_name(heading), letters_of(heading)} - {""}


def _header(sheet: CsvSheet | Worksheet, keys: set[str]) -> Record | None:
    """The first row with one of the keys. A title may be one too, so a row with other headings beside it goes first."""
    records = islice(sheet.records(strict=False), MOST_TITLE_ROWS)
    keyed = [(line, cells) for line, cells in records if any(_names_of(cell) & keys for cell in cells)]
    return max(keyed, key=lambda record: sum(map(bool, record[1])) > 1, default=None)


def _table(path: Path, sheet: CsvSheet | Worksheet, header: Record) -> Table:
    """The rows under a header, but for blank ones and repeats of the header."""
    start, headings = header
    rows: dict[int, list[str]] = {}
    for line, cells in sheet.records(strict=True):
        if line <= start or not any(cells) or cells == headings:
            continue
        if any(cells[len(headings) :]):
            raise InputError(
                f"{path}, line {line} has more cells than the header: put quotes around values that hold the delimiter."
            )
        rows[line] = cells + [""] * (len(headings) - len(cells))
    columns = (
        Column(" ".join(heading.split()), tuple(cells[index] for cells in rows.values()))
        for index, heading in enumerate(headings)
        if heading
    )
    return Table(path, tuple(columns), tuple(rows))
