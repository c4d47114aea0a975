"""CSV files as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cspca.errors import InputError
from cspca.readers.limits import LARGEST_TABLE_BYTES

DELIMITERS = ",;\t|"
BLANKS = {"", "-", "?", "#div/0!", "#n/a", "n/a", "na", "nan", "none", "null", "unknown"}
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
"""A number whose mark may be a decimal one or may set off thousands."""
GROUPED = re.compile(r"\d{1,3}(?P<mark>[\s.,'])\d{3}((?P=mark)\d{3})*(?!(?P=mark))[.,]\d+")
"""A number with both marks, which leaves no doubt."""


@dataclass(frozen=True, kw_only=True)
class Row:
    """One row. A column is asked for by one or more names, in any case and with or without spaces and underscores."""

    path: Path
    line: int | None = None
    cells: Mapping[str, str]
    decimal_commas: Collection[str] = ()
    """The columns in which some number plainly has a decimal comma."""

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}" if self.line else str(self.path)

    def text(self, *names: str) -> str | None:
        """The first of these columns that has a value. Leading zeros are kept; `N/A` and its like are no value."""
        column = self._filled(names)
        return self.cells[column] if column else None

    def number(self, *names: str) -> float | None:
        """The first of these columns that has a value, as a number with a decimal point or comma."""
        if not (column := self._filled(names)):
            return None
        cell = self.cells[column]
        if grouped := GROUPED.fullmatch(cell):
            return float(cell.replace(grouped["mark"], "").replace(",", "."))
        if not NUMBER.fullmatch(cell):
            raise InputError(f"{self.place}: the {column} {cell!r} is not a number, so correct it or leave it blank.")
        if THOUSANDS.fullmatch(cell) and ("," in cell) != (column in self.decimal_commas):
            raise InputError(f"{self.place}: the {column} {cell!r} is ambiguous, so write it with no thousands mark.")
        return float(cell.replace(",", "."))

    def _filled(self, names: Collection[str]) -> str | None:
        columns = map(column_name, names)
        return next((column for column in columns if self.cells.get(column, "").casefold() not in BLANKS), None)


@dataclass(frozen=True)
class Table:
    path: Path
    columns: tuple[str, ...]
    rows: tuple[Row, ...]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def has(self, *names: str) -> bool:
        """Whether any of these columns is there."""
        return any(column_name(name) in self.columns for name in names)


def column_name(heading: str) -> str:
    """A heading's letters and digits in lower case, without a unit in brackets: `PSA (ng/mL)` is `psa`."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", heading).casefold()


def read_table(path: Path, *, keys: Sequence[str]) -> Table:
    """Read the rows under the first line that names one of the columns in `keys`. Blank rows are left out."""
    try:
        if path.stat().st_size > LARGEST_TABLE_BYTES:
            raise InputError(f"{path} is over the limit of {LARGEST_TABLE_BYTES >> 20} MiB for a table: split it.")
        text = path.read_text(encoding="utf-8-sig")
        wanted = set(map(column_name, keys))
        tables = [table for delimiter in DELIMITERS if (table := _parse(path, text, delimiter, wanted))]
    except OSError as cause:
        raise InputError(f"{path} cannot be read ({cause.strerror}): check the path.") from cause
    except UnicodeDecodeError as cause:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8.") from cause
    except csv.Error as cause:
        raise InputError(f"{path} is not a valid table ({cause}): save it again as CSV UTF-8.") from cause
    if not tables:
        raise InputError(f"{path} has no column named {' or '.join(keys[:3])}: add one.")
    return tables[0]


def _parse(path: Path, text: str, delimiter: str, keys: Collection[str]) -> Table | None:
    """The table that this delimiter gives, if it gives a header."""
    lines = text.split("\n")
    headings = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in lines[:50])
    start = next((index for index, row in enumerate(headings) if any(column_name(cell) in keys for cell in row)), None)
    if start is None:
        return None
    reader = csv.reader(io.StringIO("\n".join(lines[start:])), delimiter=delimiter, skipinitialspace=True, strict=True)
    columns = tuple(map(column_name, next(reader)))
    records: dict[int, dict[str, str]] = {}
    for record in reader:
        cells, line = [cell.strip() for cell in record], start + reader.line_num
        if any(cells) and tuple(map(column_name, cells)) != columns:
            records[line] = _by_column(columns, cells, place=f"{path}, line {line}")
    commas = {column for cells in records.values() for column, cell in cells.items() if _has_decimal_comma(cell)}
    rows = tuple(Row(path=path, line=line, cells=cells, decimal_commas=commas) for line, cells in records.items())
    return Table(path, columns, rows)


def _by_column(columns: tuple[str, ...], cells: list[str], *, place: str) -> dict[str, str]:
    if any(cells[len(columns) :]):
        raise InputError(f"{place} has more cells than the header: put quotes around values that hold the delimiter.")
    named: dict[str, str] = {}
    for column, cell in zip(columns, cells, strict=False):
        if column and cell and named.setdefault(column, cell) != cell:
            raise InputError(f"{place} has different values in two columns named {column}: rename one of them.")
    return named


def _has_decimal_comma(cell: str) -> bool:
    return "," in cell and bool(NUMBER.fullmatch(cell)) and not THOUSANDS.fullmatch(cell)
