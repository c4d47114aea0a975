"""A CSV file or workbook as rows of text."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cspca.errors import InputError
from cspca.readers.limits import LARGEST_TABLE_BYTES

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
DELIMITERS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
"""Those that Excel saves in the West. Any other code page still gives the right IDs and numbers, which are ASCII."""

Record = tuple[int, list[str]]
"""A row's line number and cells."""


@dataclass(frozen=True)
class CsvSheet:
    """A text file, as one delimiter splits it."""

    text: str
    delimiter: str
    name = ""

    def records(self, *, strict: bool) -> Iterator[Record]:
        lines = io.StringIO(self.text, newline="")
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=strict)
        return ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)


@dataclass(frozen=True)
class Worksheet:
    name: str
    rows: list[list[str]]

    def records(self, *, strict: bool) -> Iterator[Record]:
        return enumerate(self.rows, 1)


def is_table(path: Path) -> bool:
    """Whether a path is a file that is named like a table."""
    return path.suffix.lower() in TABLE_SUFFIXES and path.is_file()


def read_sheets(path: Path) -> list[CsvSheet] | list[Worksheet]:
    """A workbook's visible sheets, or a text file as each delimiter would split it."""
    try:
        if path.stat().st_size > LARGEST_TABLE_BYTES:
            raise InputError(f"{path} is over the limit of {LARGEST_TABLE_BYTES >> 20} MiB for a table: split it.")
        content = path.read_bytes()
    except OSError as cause:
        raise InputError(f"{path} cannot be read ({cause.strerror}): check the path.") from cause
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _worksheets(content, path)
    from charset_normalizer import from_bytes

    text = str(from_bytes(content, cp_isolation=ENCODINGS, threshold=float("inf")).best())
    return [CsvSheet(text, delimiter) for delimiter in DELIMITERS]


def _worksheets(content: bytes, path: Path) -> list[Worksheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except CalamineError as cause:
        raise InputError(f"{path} is damaged, has a password or is no workbook: save it again, or as CSV.") from cause
    return [
        Worksheet(sheet.name, [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)])
        for sheet in sheets
    ]


def _text(value: object) -> str:
    """A workbook keeps every number as a float, so that the ID 7 comes as 7.0."""
    return f"{value:.15G}" if isinstance(value, float) else str(value).strip()
