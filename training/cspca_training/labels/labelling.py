"""What a source says about a case, before any of its label files is opened."""

import re
from pathlib import Path

from msgspec import Struct

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.readers.tables.table import Row

PATIENT_AND_STUDY = re.compile(
    r"(\d+)_\d+|(.*\d.*)_(?:\d[\d.-]{5,}|ses-.+|(?:study|visit)[_-]?\d+|baseline|follow[_-]?up[_-]?\d*)", re.IGNORECASE
)
DIAGNOSES = {
    **dict.fromkeys(["yes", "y", "true", "1", "1.0", "positive"], True),
    **dict.fromkeys(["no", "n", "false", "0", "0.0", "negative"], False),
}


class Unlabelled(InputError):
    """Nothing says where a case's lesions are, or that it has none."""


class CaseLabels(Struct, frozen=True, kw_only=True):
    """One case's label files and table values.

    Attributes:
        peripheral_value: The value of the peripheral zone in `zone_mask`.
        positive: The diagnosis, if a table gives one.
    """

    patient: str
    lesion_mask: Path | None = None
    gland_mask: Path | None = None
    zone_mask: Path | None = None
    peripheral_value: int = 1
    scribbles: tuple[Path, ...] = ()
    positive: bool | None = None
    clinical: Clinical = Clinical()

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.lesion_mask, self.gland_mask, self.zone_mask, *self.scribbles) if path]


def patient_of(case: str) -> str:
    """The patient of a case named `<patient>_<study, visit or date>`. Any other case is a patient of its own."""
    match = PATIENT_AND_STUDY.fullmatch(case)
    return (match[1] or match[2]) if match else case


def diagnosis_of(row: Row) -> bool | None:
    """Whether a table's row calls its case positive, if it says."""
    if (text := row.text("cspca", "case_csPCa")) is None:
        return None
    if text.casefold() not in DIAGNOSES:
        raise InputError(f"{row.place}: the diagnosis {text!r} is not understood, so write yes or no.")
    return DIAGNOSES[text.casefold()]
