"""Which row of a user's table belongs to which case. A wrong match is worse than none, so doubt is a refusal."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from cspca.errors import InputError
from cspca.readers.cases import CaseSource
from cspca.readers.discovery.names import safe_name
from cspca.readers.tables.clinical import PROSTATE_VOLUME, PSA, PSA_DENSITY, clinical_of
from cspca.readers.tables.table import Row, Table, read_table

logger = logging.getLogger(__name__)

CASE = ("case", "case_id", "subject_id")
PATIENT = ("patient_id", "patient", "mrn")
ACCESSION = ("accession_number", "accession", "accession_no")
KEY_COLUMNS = (*chain.from_iterable(zip(CASE, PATIENT, ACCESSION, strict=True)), "id")
PICAI_NAME = re.compile(r"(\d+)_\d+")
ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")


class Keys(NamedTuple):
    """What a row or a case is known by, in lower case. An unknown key is empty."""

    case: str
    accession: str
    patient: str


def join_clinical(cases: Sequence[CaseSource], path: Path) -> list[CaseSource]:
    """Give each case the clinical values of its row."""
    table = read_table(path, keys=KEY_COLUMNS)
    if not table.has(*PSA, *PSA_DENSITY):
        raise InputError(f"{path} has no column named psa or psad: add one, with {PROSTATE_VOLUME[0]} if you have it.")
    matches = match_rows(cases, table)
    if not any(matches):
        logger.warning("No row of %s names any of the cases, so none has clinical values: check its IDs.", path)
    return [_with_clinical(case, rows) for case, rows in zip(cases, matches, strict=True)]


def match_rows(cases: Sequence[CaseSource], table: Table) -> list[list[Row] | InputError]:
    """For each case, the rows that name it, or why that is in doubt.

    A row for the case or its accession number wins over one that names only the patient.
    """
    index: defaultdict[str, list[tuple[Keys, Row]]] = defaultdict(list)
    for row in table:
        keys = _row_keys(row)
        for key in set(keys) - {""}:
            index[key].append((keys, row))
    wanted = [_case_keys(case) for case in cases]
    studies = Counter(keys.patient for keys in wanted)
    known = {key for keys in wanted for key in keys}
    matches: list[list[Row] | InputError] = []
    for case, keys in zip(cases, wanted, strict=True):
        nearby = {key.lstrip("0") for key in keys} - known | set(keys)
        candidates = {row.place: (row_keys, row) for key in sorted(nearby) for row_keys, row in index.get(key, ())}
        try:
            matches.append(
                _rows_of(keys, list(candidates.values()), studies=studies[keys.patient], dicom=bool(case.identity))
            )
        except InputError as error:
            matches.append(error)
    return matches


def _rows_of(case: Keys, candidates: list[tuple[Keys, Row]], *, studies: int, dicom: bool) -> list[Row]:
    exact = [(keys, row) for keys, row in candidates if _names_study(keys, case)]
    for keys, row in exact if dicom else ():
        if any(ours and theirs and ours != theirs for ours, theirs in zip(case[1:], keys[1:], strict=True)):
            raise InputError(f"{row.place} names this case, but with another patient ID or accession number: check it.")
    if exact:
        return [row for _, row in exact]
    rows = [row for keys, row in candidates if _names_patient(keys, case)]
    if rows and studies > 1:
        raise InputError(
            f"{rows[0].place} fits {studies} studies of one patient: add a case or accession_number column."
        )
    stripped = Keys(*(key.lstrip("0") for key in case))
    for keys, row in () if rows else candidates:
        if _names_study(keys, stripped) or _names_patient(keys, stripped):
            raise InputError(f"{row.place} has this case's ID without its leading zeros: save the column as text.")
    return rows


def _names_study(row: Keys, case: Keys) -> bool:
    return any(ours and ours == theirs for ours, theirs in zip(case[:2], row[:2], strict=True))


def _names_patient(row: Keys, case: Keys) -> bool:
    """Whether a row names the patient, and no other study of theirs."""
    other_study = row.case or (row.accession and case.accession)
    return bool(row.patient) and row.patient == case.patient and not other_study


def _row_keys(row: Row) -> Keys:
    case, accession, patient = row.text(*CASE), row.text(*ACCESSION), row.text(*PATIENT)
    if not (case or accession or patient):
        patient = row.text("id")
    if any(ROUNDED.fullmatch(key or "") for key in (case, accession, patient)):
        raise InputError(f"{row.place} has an ID that a spreadsheet has rounded: save the column as text.")
    if not case and PICAI_NAME.fullmatch(name := f"{patient}_{row.text('study_id')}"):
        case = name
    return Keys(safe_name(case).casefold() if case else "", (accession or "").casefold(), (patient or "").casefold())


def _case_keys(case: CaseSource) -> Keys:
    """A volume has no patient ID but its name, or the first part of a PI-CAI name."""
    name = case.name.casefold()
    if case.identity:
        return Keys(name, case.identity.accession_number.casefold(), case.identity.patient_id.casefold())
    return Keys(name, "", picai[1] if (picai := PICAI_NAME.fullmatch(name)) else name)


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
        return case.refused(
            InputError(f"{first.place} and line {second.line} give this case different values: keep one.")
        )
    return replace(case, clinical=next(iter(values)))
