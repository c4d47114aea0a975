"""What a source says about a case and its patient, before any of its label files is opened."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec import Struct

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.readers.tables.table import Row

DIAGNOSIS_COLUMNS = ("cspca", "case_csPCa")
YES = ("yes", "y", "true", "1", "1.0", "positive", "ja", "wahr", "waar", "oui", "vrai", "si", "sí", "sì", "verdadero")
NO = ("no", "n", "false", "0", "0.0", "negative", "nein", "falsch", "nee", "onwaar", "non", "faux", "falso")
PATIENT_AND_STUDY = re.compile(
    r"(\d{5})_\d{7}|(.*\d.*)_(?:\d[\d.-]{5,}|ses-.+|(?:study|visit)[_-]?\d+|baseline|follow[_-]?up[_-]?\d*)",
    re.IGNORECASE,
)
NUMBERED = re.compile(r"(?!(?:19|20)\d\d[_-]\d+$)(.*\d[^_-]*)[_-]\d+")
"""A name such as `P07_1`, which may be a patient and a visit, or a site and a patient. A year is neither."""
MOST_VISITS = 5
MOST_EXAMPLES = 5


class Unlabelled(InputError):
    """Nothing says where a case's lesions are, or that it has none."""


class CaseLabels(Struct, frozen=True, kw_only=True):
    """One case's label files and table values.

    Attributes:
        lesions_on_adc: Whether `lesion_mask` is known to be drawn on the ADC map, whatever its grid.
        peripheral_value: The value of the peripheral zone in a `zone_mask` that does not name it.
        reviews: The files of `cspca review` that may hold this exam's marks.
        positive: The diagnosis, if a table gives one.
        lesion_count: How many significant lesions a table says that it has.
    """

    patient: str
    lesion_mask: Path | None = None
    lesions_on_adc: bool = False
    gland_mask: Path | None = None
    zone_mask: Path | None = None
    peripheral_value: int = 1
    scribbles: tuple[Path, ...] = ()
    reviews: tuple[Path, ...] = ()
    positive: bool | None = None
    lesion_count: int | None = None
    clinical: Clinical = Clinical()

    @property
    def masks(self) -> list[Path]:
        return [path for path in (self.lesion_mask, self.gland_mask, self.zone_mask) if path]

    @property
    def marks(self) -> list[Path]:
        """The files that may hold scribbles."""
        return [*self.scribbles, *self.reviews]

    @property
    def files(self) -> list[Path]:
        return self.masks + self.marks


def diagnosis_of(row: Row) -> bool | None:
    """Whether a table's row calls its case positive, if it says."""
    text = row.text(*DIAGNOSIS_COLUMNS)
    if text is None:
        return None
    if text.casefold() not in YES + NO:
        raise InputError(f"{row.place}: the diagnosis {text!r} is not understood, so write yes or no.")
    return text.casefold() in YES


def patient_of(case: str) -> str:
    """The patient of a case named `<patient>_<study, visit or date>`. Any other case is a patient of its own."""
    match = PATIENT_AND_STUDY.fullmatch(case)
    return (match[1] or match[2]) if match else case


def patients_by_name(cases: Collection[str]) -> dict[str, str]:
    """Each case's patient, as far as the names of a whole cohort tell. Show the result to the user.

    `P07_1` and `P07_2` are one patient, unless some prefix in the cohort has more exams than a patient would.
    """
    patients = {case: patient_of(case) for case in cases}
    matches = [NUMBERED.fullmatch(case) for case in cases if patients[case] == case]
    prefixes = {match.string: match[1] for match in matches if match}
    are_visits = max(Counter(prefixes.values()).values(), default=0) <= MOST_VISITS
    return patients | prefixes if are_visits else patients


def grouping_sentence(patients: Mapping[str, str]) -> str:
    """Tells the user which cases were taken for one patient from their names alone."""
    cases = defaultdict(list)
    for case, patient in sorted(patients.items()):
        cases[patient].append(case)
    shared = [" + ".join(names) for names in cases.values() if len(names) > 1]
    advice = "If that is wrong, name the patients in a table's `patient` column."
    if not shared:
        return f"No patient is given for {len(patients)} cases, so each is taken as a different one. {advice}"
    examples = "; ".join(shared[:MOST_EXAMPLES]) + ("; and so on" if len(shared) > MOST_EXAMPLES else "")
    return f"By their names, {len(patients)} cases are taken as {len(cases)} patients, grouping {examples}. {advice}"
