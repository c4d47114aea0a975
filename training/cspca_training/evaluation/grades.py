"""Reading a biopsy result and a PI-RADS category from a row. A cell may list several, and the highest counts."""

import re

from cspca.errors import InputError
from cspca.readers.tables.table import Row
from cspca_training.labels.labelling import DIAGNOSIS_COLUMNS, diagnosis_of

ISUP_COLUMNS = (
    *("isup", "case_isup", "isup_grade", "isup_grad", "isup_grade_group", "isup_group", "biopsy_isup"),
    *("grade_group", "gleason_grade_group", "gg", "ggg", "lesion_isup"),
)
GLEASON_COLUMNS = ("gleason", "gleason_score", "gleason_sum", "biopsy_gleason", "gs", "lesion_gs")
RESULT_COLUMNS = (*DIAGNOSIS_COLUMNS, *ISUP_COLUMNS, *GLEASON_COLUMNS)
PIRADS_COLUMNS = (
    *("pirads", "pirads_score", "pirads_category", "pirads_v2", "pirads_v2.1"),
    *("case_pirads", "max_pirads", "lesion_pirads"),
)
SIGNIFICANT_ISUP = 2
SIGNIFICANT_GLEASON = 7

NO_CANCER = re.compile(r"benigne?|neg(ative?)?|no|nein|no (cancer|tumou?r|malignancy)|kein (karzinom|tumor|pca)")
UNGRADED = "n/a"
"""PI-CAI's marksheet lists this for a lesion that was not sampled."""
SEPARATOR = re.compile(r"[,;]")
WHOLE_DECIMAL = re.compile(r"(\d+)[.,]0+")
ISUP_GRADE = re.compile(r"(?:isup|ggg?|grade group|grade?)? ?([0-5])")
PIRADS_CATEGORY = re.compile(r"(?:pi-?rads)? ?([1-5])")
GLEASON_PATTERNS = re.compile(r"(?:gleason|gs)? ?(?:\d+[ab]? ?[=(] ?)?([0-5]) ?\+ ?([0-5])\)?(?: ?[=(] ?\d+[ab]?\)?)?")
GLEASON_SUM = re.compile(r"(?:gleason|gs)? ?(0|[6-9]|10)[ab]?")


def has_cspca(row: Row) -> bool | None:
    """Whether the row reports csPCa: as yes or no, or else by its ISUP grade, or else by its Gleason score."""
    stated = diagnosis_of(row)
    if stated is not None:
        return stated
    grades = [_isup_grade(entry, row) for entry in _entries(row, ISUP_COLUMNS)]
    if grades:
        return max(grades) >= SIGNIFICANT_ISUP
    scores = [_gleason_score(entry, row) for entry in _entries(row, GLEASON_COLUMNS)]
    return max(scores) >= SIGNIFICANT_GLEASON if scores else None


def pirads_of(row: Row) -> int | None:
    categories = []
    for entry in _entries(row, PIRADS_COLUMNS):
        match = PIRADS_CATEGORY.fullmatch(entry)
        if not match:
            raise InputError(f"{row.place}: the PI-RADS {entry!r} is not understood, so write 1 to 5 or nothing.")
        categories.append(int(match[1]))
    return max(categories, default=None)


def _entries(row: Row, columns: tuple[str, ...]) -> list[str]:
    """What a cell lists, in lower case."""
    cell = " ".join((row.text(*columns) or "").casefold().split())
    whole = WHOLE_DECIMAL.fullmatch(cell)
    entries = [whole[1]] if whole else [entry.strip() for entry in SEPARATOR.split(cell)]
    return [entry for entry in entries if entry not in ("", UNGRADED)]


def _isup_grade(entry: str, row: Row) -> int:
    if NO_CANCER.fullmatch(entry):
        return 0
    match = ISUP_GRADE.fullmatch(entry)
    if not match:
        raise InputError(f"{row.place}: the ISUP grade {entry!r} is not understood, so write 1 to 5, or 0 if benign.")
    return int(match[1])


def _gleason_score(entry: str, row: Row) -> int:
    if NO_CANCER.fullmatch(entry):
        return 0
    match = GLEASON_PATTERNS.fullmatch(entry) or GLEASON_SUM.fullmatch(entry)
    if not match:
        raise InputError(
            f"{row.place}: the Gleason score {entry!r} is not understood, so write it like 3+4 or 7, or 0 if benign."
        )
    return sum(map(int, match.groups()))
