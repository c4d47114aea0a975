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
    """Whether the row reports csPCa: as yes or no, by its ISUP grade, or by its Gleason score. They must agree.

    The first that is filled in must be understood. The later ones may be free text, which then says nothing.
    """
    answers: dict[str, bool] = {}
    for name, read in (("csPCa", diagnosis_of), ("ISUP", _by_isup), ("Gleason", _by_gleason)):
        try:
            answer = read(row)
        except InputError:
            if not answers:
                raise
            continue
        if answer is not None:
            answers[name] = answer
    if len(set(answers.values())) > 1:
        yes, no = (next(name for name in answers if answers[name] is answer) for answer in (True, False))
        raise InputError(
            f"{row.place}: its {yes} says that there is csPCa and its {no} that there is none, so correct one of them. "
            f"csPCa is ISUP {SIGNIFICANT_ISUP} or Gleason {SIGNIFICANT_GLEASON} and above; if you define it otherwise, "
            "keep only the csPCa column."
        )
    return next(iter(answers.values()), None)


def pirads_of(row: Row) -> int | None:
    categories = []
    for entry in _entries(row, PIRADS_COLUMNS):
        match = PIRADS_CATEGORY.fullmatch(entry)
        if not match:
            raise InputError(f"{row.place}: the PI-RADS {entry!r} is not understood, so write 1 to 5 or nothing.")
        categories.append(int(match[1]))
    return max(categories, default=None)


def _by_isup(row: Row) -> bool | None:
    grades = [_isup_grade(entry, row) for entry in _entries(row, ISUP_COLUMNS)]
    return max(grades) >= SIGNIFICANT_ISUP if grades else None


def _by_gleason(row: Row) -> bool | None:
    scores = [_gleason_score(entry, row) for entry in _entries(row, GLEASON_COLUMNS)]
    return max(scores) >= SIGNIFICANT_GLEASON if scores else None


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
