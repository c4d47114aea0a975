"""DICOM files to cases, one for each MR study, whatever folders they lie in."""

import logging
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cspca.errors import InputError
from cspca.imaging.scans import Scan
from cspca.readers.cases import CaseSource, Identity, short_hash
from cspca.readers.dicom.choice import choose
from cspca.readers.dicom.elements import read_header
from cspca.readers.dicom.headers import Acquisition, Frame, Study, frames_of, study_of
from cspca.readers.dicom.stacks import stacks_of
from cspca.readers.discovery.files import InputFile
from cspca.readers.tables.joining import KEY_COLUMNS, match_rows
from cspca.readers.tables.table import Row, read_table
from cspca.readers.volumes.cases import WORDS

logger = logging.getLogger(__name__)
# pydicom logs the values that it finds fault with, and those can be a patient's name or birth date.
logging.getLogger("pydicom").propagate = False


@dataclass
class Found:
    """The headers that share a study UID. They should agree on the patient."""

    folder: str
    studies: set[Study] = field(default_factory=set)
    frames: list[Frame] = field(default_factory=list)


def dicom_cases(files: Iterable[InputFile], *, series: Path | None, closed: dict[Path, str]) -> list[CaseSource]:
    """A case for each MR study. Folders with files that cannot be read are added to `closed`."""
    found = _read_headers(files, closed)
    cases = [_identified(uid, study) for uid, study in found.items()]
    overrides = _override_rows(cases, series) if series else [[] for _ in cases]
    return [_with_scans(*each) for each in zip(cases, found.values(), overrides, strict=True)]


def _read_headers(files: Iterable[InputFile], closed: dict[Path, str]) -> dict[str, Found]:
    found: dict[str, Found] = {}
    seen: dict[Acquisition, Acquisition] = {}
    damaged = 0
    with warnings.catch_warnings(action="ignore"):
        for file in files:
            try:
                elements = read_header(file)
                if not elements or elements.code("Modality") != "MR":
                    continue
                study, frames = study_of(elements), frames_of(elements, file, seen=seen)
            except PermissionError:
                closed[Path(file.path).parent] = "This folder has files that may not be read: let this user read them."
                continue
            except Exception:  # A parser meets damage in many ways, and one bad file must not stop the search.
                damaged += 1
                continue
            folder = file.path if file.member else os.path.dirname(file.path)  # noqa: PTH120
            entry = found.setdefault(study.uid, Found(folder))
            entry.folder = folder if folder == entry.folder else os.path.commonpath([entry.folder, folder])
            entry.studies.add(study)
            entry.frames += frames
    if damaged:
        logger.warning("Files left out because they are damaged DICOM or cannot be opened: %d.", damaged)
    return found


def _identified(uid: str, found: Found) -> CaseSource:
    patients = sorted({study.patient_id for study in found.studies} - {""})
    accession = max(study.accession_number for study in found.studies)
    identity = Identity(patient_id=" ".join(patients), accession_number=accession, study_uid=uid, path=found.folder)
    case = CaseSource(name=f"study-{short_hash(uid, 12)}", identity=identity)
    if not uid:
        return replace(case, refusal="These images have no study UID to group them by: export them with their UIDs.")
    if len(patients) > 1:
        return replace(case, refusal="Images of several patient IDs share this study UID: give each study its own.")
    return case


def _override_rows(cases: Sequence[CaseSource], path: Path) -> list[list[Row]]:
    """Each case's rows of the series table. A row that names no case is a mistake that would go unseen."""
    table = read_table(path, keys=KEY_COLUMNS)
    if not table.has(*(word for words in WORDS.values() for word in words)):
        raise InputError(f"{path} has no column named t2w, adc or hbv: add one, holding series numbers.")
    matches = match_rows(cases, table)
    if doubt := next((match for match in matches if isinstance(match, InputError)), None):
        raise doubt
    matched = [rows for rows in matches if isinstance(rows, list)]
    used = {row.place for rows in matched for row in rows}
    if unused := next((row for row in table if row.place not in used), None):
        raise InputError(f"{unused.place} names no study in the input: correct the row, or remove it.")
    return matched


def _with_scans(case: CaseSource, found: Found, rows: list[Row]) -> CaseSource:
    try:
        chosen = choose(stacks_of(found.frames), _overrides(rows))
    except InputError as error:
        return case.refused(error)
    scans = {scan: each.stored for scan, each in chosen.items()}
    return replace(case, scans=scans, choices={scan: each.choice for scan, each in chosen.items()})


def _overrides(rows: list[Row]) -> dict[Scan, str]:
    overrides: dict[Scan, str] = {}
    for row in rows:
        for scan in Scan:
            if (key := row.text(*WORDS[scan])) and overrides.setdefault(scan, key) != key:
                raise InputError(f"{row.place} names a second {scan} series for this case: keep one.")
    return overrides
