"""Cases that a manifest lists."""

import os
from dataclasses import replace
from pathlib import Path

from cspca.errors import InputError
from cspca.imaging.scans import Scan
from cspca.readers.cases import CaseSource, Identity
from cspca.readers.discovery.files import InputFile
from cspca.readers.tables.clinical import clinical_of, warn_of_unclear_headings
from cspca.readers.tables.joining import ACCESSION, CASE, PATIENT, PATIENT_ID, STUDY_DATE, STUDY_UID
from cspca.readers.tables.table import Row, read_table
from cspca.readers.volumes.assembly import is_complete, with_volumes
from cspca.readers.volumes.naming import WORDS, place_named
from cspca.readers.volumes.stored import VolumeFile


def manifest_cases(path: Path) -> list[CaseSource]:
    """One case for each row. Paths are relative to the manifest."""
    table = read_table(path, keys=WORDS[Scan.T2W])
    warn_of_unclear_headings(table)
    return [_listed_case(row) for row in table]


def _listed_case(row: Row) -> CaseSource:
    case = CaseSource(name=f"line-{row.line}")
    try:
        cells = {scan: row.text(*WORDS[scan]) for scan in Scan}
        paths = {scan: row.path.parent / cell.replace("\\", "/") for scan, cell in cells.items() if cell}
        place = place_named(paths[Scan.T2W].absolute()) if Scan.T2W in paths else None
        case = replace(case, name=row.text(*CASE, "id", *PATIENT) or (place and place.case_name) or case.name)
        case = replace(case, identity=_identity(row))
        case = _with_listed_scans(case, paths, row)
        return replace(case, clinical=clinical_of(row))
    except InputError as error:
        return case.refused(error)


def _with_listed_scans(case: CaseSource, paths: dict[Scan, Path], row: Row) -> CaseSource:
    files = {}
    for scan, path in paths.items():
        fault = f"The {scan} on line {row.line} is not a file: give a path relative to the manifest."
        if os.path.isfile(path):  # noqa: PTH113, as Path.is_file raises on a name that is too long
            files[scan] = [VolumeFile(InputFile(str(path)))]
        elif scan is Scan.HBV:
            case = replace(case, hbv_fault=fault)
        else:
            raise InputError(fault)
    if not is_complete(files):
        missing = Scan.ADC if Scan.T2W in files else Scan.T2W
        raise InputError(f"{row.place} has no {missing}: give the path of the {missing.noun}.")
    return with_volumes(case, files, reason="by the manifest")


def _identity(row: Row) -> Identity | None:
    """Whose study a row says that it is, if it says."""
    patient, accession, study_uid = (row.text(*names) or "" for names in (PATIENT_ID, ACCESSION, STUDY_UID))
    days = row.dates(*STUDY_DATE)
    if not (patient or accession or study_uid or days):
        return None
    day = min(days).isoformat() if len(days) == 1 else ""
    return Identity(patient_id=patient, accession_number=accession, study_uid=study_uid, study_date=day, path=row.place)
