"""Numbers and dates as people and spreadsheets write them."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache

BLANKS = {"", "-", "–", "—", ".", "?", "#div/0!", "#n/a", "n/a", "n.a.", "na", "nan", "none", "null", "unknown"}  # noqa: RUF001
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
"""A number whose mark may be a decimal one or may set off thousands."""
GROUPED = re.compile(r"\d{1,3}(?P<mark>[\s.,'])\d{3}((?P=mark)\d{3})*(?!(?P=mark))[.,]\d+")
"""A number with both marks, which leaves no doubt."""

TIME_OF_DAY = re.compile(r"[ T,]+\d{1,2}:\d{2}.*")
YEAR_FIRST = ("%Y %m %d", "%Y%m%d")
DAY_FIRST = ("%d %m %Y", "%d %m %y")
MONTH_FIRST = ("%m %d %Y", "%m %d %y")
MONTH_NAMED = ("%d %b %Y", "%d %b %y", "%d %B %Y", "%d%b%Y", "%b %d %Y", "%B %d %Y")
EXCEL_SERIAL = re.compile(r"([2-6]\d{4})([.,]\d+)?")
EXCEL_EPOCH = date(1899, 12, 30)


def is_blank(cell: str) -> bool:
    return cell.casefold() in BLANKS


def number_in(cell: str, *, decimal_commas: bool) -> float:
    """A cell's number. `decimal_commas` says whether another cell of its column plainly has one.

    Raises:
        ValueError: With the end of a sentence that says why there is none.
    """
    grouped = GROUPED.fullmatch(cell)
    if grouped:
        return float(cell.replace(grouped["mark"], "").replace(",", "."))
    if not NUMBER.fullmatch(cell):
        raise ValueError("is not a number, so correct it or leave it blank")
    if THOUSANDS.fullmatch(cell) and ("," in cell) != decimal_commas:
        raise ValueError("is ambiguous, so write it with no thousands mark")
    return float(cell.replace(",", "."))


def has_decimal_comma(cell: str) -> bool:
    return "," in cell and bool(NUMBER.fullmatch(cell)) and not THOUSANDS.fullmatch(cell)


@lru_cache(maxsize=2**14)
def dates_in(cell: str) -> dict[str, date]:
    """Every date that a cell can mean, by the format that gives it. `01/02/2024` has two."""
    serial = EXCEL_SERIAL.fullmatch(cell)
    if serial:
        return {"serial": EXCEL_EPOCH + timedelta(days=int(serial[1]))}
    text = " ".join(re.findall(r"[^\W_]+", TIME_OF_DAY.sub("", cell)))
    readings = {}
    for form in (*YEAR_FIRST, *DAY_FIRST, *MONTH_FIRST, *MONTH_NAMED):
        with suppress(ValueError):
            readings[form] = datetime.strptime(text, form).date()
    return readings
