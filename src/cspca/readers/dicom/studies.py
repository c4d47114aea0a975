"""DICOM files to studies, whatever folders they lie in."""

import logging
import os
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cspca.readers.cases import CaseSource, Identity, short_hash
from cspca.readers.dicom.frames import Image, ImageReader
from cspca.readers.dicom.pixels import SeriesScan
from cspca.readers.discovery.files import InputFile
from cspca.readers.series.sorting import stacks_of
from cspca.readers.series.study import Study
from cspca.system.workers import Failure, Workers

logger = logging.getLogger(__name__)
# pydicom logs the values that it finds fault with, and those can be a patient's name or birth date.
logging.getLogger("pydicom").propagate = False

FILES_PER_JOB = 1000
LEAST_JOBS = 4
"""Fewer are done sooner than worker processes can start."""


@dataclass
class Headers:
    """What some files hold: their MR images, the folders that may not be read, and how many are damaged."""

    images: dict[InputFile, Image] = field(default_factory=dict)
    forbidden: set[Path] = field(default_factory=set)
    damaged: int = 0


def dicom_studies(files: Sequence[InputFile], *, closed: dict[Path, str], workers: int = 1) -> list[Study]:
    """Each MR study among the files. Folders with files that may not be read are added to `closed`."""
    by_study: defaultdict[str, dict[InputFile, Image]] = defaultdict(dict)
    damaged = 0
    for headers in _read_in_parts(files, workers):
        for file, image in headers.images.items():
            by_study[image.identity.study_uid][file] = image
        for folder in headers.forbidden:
            closed[folder] = "This folder has files that may not be read: let this user read them."
        damaged += headers.damaged
    if damaged:
        logger.warning("Files left out because they are damaged DICOM or cannot be opened: %d.", damaged)
    return [_study(uid, images) for uid, images in by_study.items()]


def _read_in_parts(files: Sequence[InputFile], workers: int) -> Iterator[Headers]:
    parts = [files[start : start + FILES_PER_JOB] for start in range(0, len(files), FILES_PER_JOB)]
    if workers <= 1 or len(parts) < LEAST_JOBS:
        yield _read_headers(files)
        return
    with Workers(min(workers, len(parts))) as pool:
        for outcome in pool.map(_read_headers, parts):
            yield _read_headers(outcome.job) if isinstance(outcome.value, Failure) else outcome.value


def _read_headers(files: Sequence[InputFile]) -> Headers:
    reader, headers = ImageReader(), Headers()
    with warnings.catch_warnings(action="ignore"):
        for file in files:
            try:
                image = reader.read(file)
            except PermissionError:
                headers.forbidden.add(Path(file.path).parent)
            except Exception:  # A parser meets damage in many ways, and one bad file must not stop the search.
                headers.damaged += 1
            else:
                if image:
                    headers.images[file] = image
    return headers


def _study(uid: str, images: dict[InputFile, Image]) -> Study:
    identities = {image.identity for image in images.values()}
    patients = sorted({identity.patient_id for identity in identities} - {""})
    places = {file.path if file.member else os.path.dirname(file.path) for file in images}  # noqa: PTH120
    identity = Identity(
        patient_id=" ".join(patients),
        patient_name=max(identity.patient_name for identity in identities),
        accession_number=max(identity.accession_number for identity in identities),
        study_uid=uid,
        study_date=max(identity.study_date for identity in identities),
        path=os.path.commonpath(list(places)),
    )
    case = CaseSource(name=f"study-{short_hash(uid, 12)}", identity=identity, is_dicom=True)
    if not uid:
        case = case.refused("These images have no study UID to group them by: export them with their UIDs.")
    if len(patients) > 1:
        case = case.refused("Images of several patient IDs share this study UID: give each study its own.")
    frames = [frame for file in sorted(images) for frame in images[file].frames]
    return Study(case=case, stacks=stacks_of(frames), stored=SeriesScan)
