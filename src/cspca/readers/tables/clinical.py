"""Clinical values from a table's row or from Grand Challenge's JSON file."""

import json
import logging
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cspca.errors import InputError
from cspca.imaging.clinical import QUANTITIES, Clinical
from cspca.readers.cases import CaseSource
from cspca.readers.tables.cells import is_blank, number_in
from cspca.readers.tables.headings import HEADINGS, clinical_columns, unclear_headings
from cspca.readers.tables.joining import KEY_COLUMNS, match_rows
from cspca.readers.tables.table import Column, Row, Table, letters_of, read_table

logger = logging.getLogger(__name__)

WITH_UNIT = re.compile(r"(?P<number>[\d.,]+)\s*(?P<unit>[^\W\d].*)")
MARKSHEET_COLUMNS = ("study_id", "mri_date", "histopath_type", "case_csPCa")


def clinical_of(row: Row) -> Clinical:
    """The clinical values in a row, in `Clinical`'s units.

    A few rows of PI-CAI's marksheet contradict themselves, and its users cannot correct them. They give only PSA and
    age, so that the measured gland decides the density.
    """
    values = {field: _value(row, field) for field in QUANTITIES}
    try:
        return Clinical(**values)
    except InputError as error:
        if all(map(row.table.has, MARKSHEET_COLUMNS)):
            return Clinical(psa=values["psa"], age=values["age"])
        raise InputError(f"{row.place}: {_continued(error)}") from None


def read_clinical_json(path: Path) -> Clinical:
    """Read one JSON object. Any key may be missing or null, and a number may be in quotes."""
    try:
        pairs = json.loads(path.read_bytes(), object_pairs_hook=tuple)
    except (OSError, ValueError, RecursionError) as cause:
        raise InputError(f"{path} cannot be read ({cause}): give one JSON object.") from cause
    if not isinstance(pairs, tuple | None):
        raise InputError(f"{path} holds no JSON object: give one, with keys such as PSA_report.")
    columns = tuple(Column(key, (str(value).strip(),)) for key, value in pairs or ())
    return clinical_of(Table(path, columns, (None,)).rows[0])


def join_clinical(cases: Sequence[CaseSource], path: Path) -> list[CaseSource]:
    """Give each case the clinical values of its row."""
    table = read_table(path, keys=KEY_COLUMNS)
    warn_of_unclear_headings(table)
    columns = clinical_columns(table)
    if not (columns["psa"] or columns["psa_density"]):
        unclear = "".join(f", and {heading!r} is not clearly one" for heading in unclear_headings(table)[:1])
        raise InputError(f"{path} has no column named psa or psad{unclear}: add one, with total PSA in ng/mL.")
    matches = match_rows(cases, table)
    if not any(matches):
        logger.warning("No row of %s names any of the cases, so none has clinical values: check its IDs.", path)
    return [_with_clinical(case, rows) for case, rows in zip(cases, matches, strict=True)]


def warn_of_unclear_headings(table: Table) -> None:
    for heading in unclear_headings(table):
        logger.warning("The column %r of %s is not used, as its unit or meaning is unclear.", heading, table.path)


def _with_clinical(case: CaseSource, rows: list[Row] | InputError) -> CaseSource:
    if isinstance(rows, InputError):
        return case.refused(rows)
    if not rows:
        return replace(case, notes=(*case.notes, "The clinical table has no row for this case."))
    try:
        values = {clinical_of(row): row for row in rows}
    except InputError as error:
        return case.refused(error)
    if len(values) > 1:
        first, second, *_ = values.values()
        return case.refused(f"{first.place} and line {second.line} give this case different values: keep one.")
    return replace(case, clinical=next(iter(values)))


def _value(row: Row, field: str) -> float | None:
    """One quantity, on which all of its columns must agree."""
    factors = clinical_columns(row.table)[field]
    values = {column: _converted(row, column, field, factor) for column, factor in factors.items()}
    given = {column.heading: value for column, value in values.items() if value}
    numbers = [value for value in values.values() if value]
    if numbers and not math.isclose(min(numbers), max(numbers), rel_tol=0.01):
        raise InputError(
            f"{row.place} gives the {QUANTITIES[field].noun} twice, under {' and '.join(given)}: keep one column."
        )
    return numbers[0] if numbers else None


def _converted(row: Row, column: Column, field: str, factor: float) -> float | None:
    """A cell's plausible value. A unit in the cell, as in `6 ng/mL`, goes before the heading's."""
    cell, units = row[column], HEADINGS[field].units
    if is_blank(cell):
        return None
    parts = WITH_UNIT.fullmatch(cell)
    if parts and letters_of(parts["unit"]) in units:
        cell, factor = parts["number"], units[letters_of(parts["unit"])]
    try:
        return QUANTITIES[field].checked(factor * number_in(cell, decimal_commas=column.has_decimal_commas))
    except ValueError as cause:
        raise row.error(column, str(cause)) from None
    except InputError as error:
        raise InputError(f"{row.place}: {_continued(error)}") from None


def _continued(error: InputError) -> str:
    """A refusal as the rest of a sentence."""
    sentence = str(error)
    return sentence[0].lower() + sentence[1:]
