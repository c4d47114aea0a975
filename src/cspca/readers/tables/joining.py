"""Which row of a user's table belongs to which case. A wrong match is worse than none, so doubt is a refusal."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from cspca.errors import InputError
from cspca.readers.cases import CaseSource
from cspca.readers.discovery.names import safe_name
from cspca.readers.tables.table import Row, Table

CASE = ("case", "case_id", "subject_id", "case_name")
PATIENT = ("patient_id", "patient", "mrn", "participant_id")
PATIENT_ID = ("patient_id", "mrn", "participant_id", "patient")
"""In the order in which they identify a patient. A column called `patient` may hold a name, beside the ID."""
ACCESSION = ("accession_number", "accession", "accession_no")
STUDY_UID = ("study_uid", "study_instance_uid")
STUDY_DATE = tuple(
    name
    for exam in ("study", "mri", "mr", "exam", "examination", "scan", "acquisition")
    for name in (f"{exam}_date", f"date_of_{exam}", f"date_{exam}")
)
KEY_COLUMNS = (CASE[0], PATIENT[0], ACCESSION[0], *CASE[1:], *PATIENT_ID[1:], *ACCESSION[1:], *STUDY_UID, "id")
NEAR_DAYS = 183
"""A column that is only called `date` may hold the day of the blood test or biopsy, this far from the study."""
PICAI_NAME = re.compile(r"(\d+)_\d+")
ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")


@dataclass(frozen=True, kw_only=True)
class CaseKeys:
    """What a case is known by, in lower case. A key that is not known is empty.

    Attributes:
        patients: Its patient's ID. Where none is recorded, its name, and the first part of a PI-CAI name.
        recorded: Whether `patients` is a recorded ID.
    """

    name: str
    patients: frozenset[str]
    recorded: bool = False
    accession: str = ""
    study_uid: str = ""
    day: date | None = None

    @classmethod
    def of(cls, case: CaseSource) -> "CaseKeys":
        name, identity = case.name.casefold(), case.identity
        picai = PICAI_NAME.fullmatch(name)
        keys = cls(name=name, patients=frozenset([name, picai[1] if picai else name]))
        if not identity:
            return keys
        if identity.patient_id:
            keys = replace(keys, patients=frozenset([_folded(identity.patient_id)]), recorded=True)
        day = date.fromisoformat(identity.study_date) if identity.study_date else None
        return replace(keys, accession=_folded(identity.accession_number), study_uid=identity.study_uid, day=day)

    @property
    def ids(self) -> set[str]:
        return {self.name, self.accession, self.study_uid, *self.patients} - {""}

    def without_zeros(self) -> "CaseKeys":
        """The keys as a spreadsheet leaves them when it takes them for numbers."""
        patients = frozenset(patient.lstrip("0") for patient in self.patients)
        return replace(self, name=self.name.lstrip("0"), accession=self.accession.lstrip("0"), patients=patients)


@dataclass(frozen=True, kw_only=True)
class RowKeys:
    """What a row says of whose it is, in lower case.

    Attributes:
        either: What stands under `id`, which may be a case's name or a patient's ID.
        picai_name: The name that PI-CAI makes of `patient_id` and `study_id`.
    """

    row: Row
    name: str
    patient: str
    either: str
    accession: str
    study_uid: str
    picai_name: str

    @classmethod
    def of(cls, row: Row) -> "RowKeys":
        cells = [row.text(*names) or "" for names in (CASE, PATIENT_ID, ACCESSION, STUDY_UID)]
        cells.append("" if any(cells) else row.text("id") or "")
        if any(map(ROUNDED.fullmatch, cells)):
            raise InputError(f"{row.place} has an ID that a spreadsheet has rounded: save the column as text.")
        name, patient, accession, study_uid, either = map(_folded, cells)
        picai_name = f"{patient}_{row.text('study_id')}"
        return cls(
            row=row,
            name=safe_name(name) if name else "",
            patient=patient,
            either=either,
            accession=accession,
            study_uid=study_uid,
            picai_name=picai_name if not name and PICAI_NAME.fullmatch(picai_name) else "",
        )

    @property
    def ids(self) -> set[str]:
        return {self.name, self.patient, self.either, self.accession, self.study_uid, self.picai_name} - {""}

    def names_study(self, case: CaseKeys) -> bool:
        if case.name and case.name in (self.name, self.picai_name):
            return True
        return any(ours and ours == theirs for ours, theirs in self._study_ids(case))

    def names_patient(self, case: CaseKeys) -> bool:
        """Whether the row names the patient, and no other study of theirs."""
        if self.either:
            named = self.either == case.name or self.either in case.patients
        else:
            named = bool(self.patient) and self.patient in case.patients
        if not named or self.name or self.contradicts(case):
            return False
        if self.picai_name:
            return case.day in self.row.dates(*STUDY_DATE)
        near = self.row.dates("date") if case.day and not self.row.text(*STUDY_DATE) else ()
        return not near or any(abs(day - (case.day or day)).days <= NEAR_DAYS for day in near)

    def contradicts(self, case: CaseKeys) -> bool:
        """Whether the row has another patient ID, accession number, study UID or study date than the case."""
        if case.recorded and self.patient and self.patient not in case.patients:
            return True
        if any(ours and theirs and ours != theirs for ours, theirs in self._study_ids(case)):
            return True
        days = self.row.dates(*STUDY_DATE) if case.day else ()
        return bool(days) and case.day not in days

    def _study_ids(self, case: CaseKeys) -> list[tuple[str, str]]:
        return [(self.accession, case.accession), (self.study_uid, case.study_uid)]


def match_rows(cases: Sequence[CaseSource], table: Table) -> list[list[Row] | InputError]:
    """For each case, the rows that name it, or why that is in doubt.

    A row that names the study, by case, accession number or UID, wins over one that names only the patient.
    """
    matcher = _Matcher([CaseKeys.of(case) for case in cases], [RowKeys.of(row) for row in table])
    matches: list[list[Row] | InputError] = []
    for case in matcher.cases:
        try:
            matches.append(matcher.rows_of(case))
        except InputError as error:
            matches.append(error)
    return matches


class _Matcher:
    """Cases and rows, each under every ID that it has."""

    def __init__(self, cases: list[CaseKeys], rows: list[RowKeys]) -> None:
        self.cases = cases
        self._cases_by_id: defaultdict[str, list[CaseKeys]] = defaultdict(list)
        self._rows_by_id: defaultdict[str, list[RowKeys]] = defaultdict(list)
        for case in cases:
            for key in case.ids:
                self._cases_by_id[key].append(case)
        for row in rows:
            for key in row.ids:
                self._rows_by_id[key].append(row)

    def rows_of(self, case: CaseKeys) -> list[Row]:
        candidates = self._rows_with(case.ids)
        exact = [keys for keys in candidates if keys.names_study(case)]
        for keys in exact:
            if keys.contradicts(case):
                raise InputError(
                    f"{keys.row.place} names this case, but with another patient ID, accession number, study UID or "
                    "study date: check it."
                )
        found = exact or [keys for keys in candidates if keys.names_patient(case)]
        if not found:
            self._check_leading_zeros(case)
        elif not exact:
            self._check_one_study_each(found)
        return [keys.row for keys in found]

    def _rows_with(self, ids: set[str]) -> list[RowKeys]:
        rows = {keys for key in ids for keys in self._rows_by_id.get(key, ())}
        return sorted(rows, key=lambda keys: keys.row.index)

    def _check_one_study_each(self, rows: list[RowKeys]) -> None:
        for keys in rows:
            studies = sum(map(keys.names_patient, self._cases_by_id[keys.patient or keys.either]))
            if studies > 1:
                raise InputError(
                    f"{keys.row.place} fits {studies} studies: add a column named case, accession_number or study_date."
                )

    def _check_leading_zeros(self, case: CaseKeys) -> None:
        stripped = case.without_zeros()
        for keys in self._rows_with({key for key in stripped.ids if key not in self._cases_by_id}):
            if keys.names_study(stripped) or keys.names_patient(stripped):
                raise InputError(
                    f"{keys.row.place} has this case's ID without its leading zeros: save the column as text."
                )


def _folded(key: str) -> str:
    """An ID in lower case, with its accents stored in one way."""
    return unicodedata.normalize("NFC", key).strip("\0").casefold()
