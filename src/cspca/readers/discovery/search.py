"""Finding the cases in whatever a user points at. Only names and headers are read, and no file can stop the search."""

import logging
import os
from pathlib import Path

from cspca.errors import InputError
from cspca.imaging.scans import Scan
from cspca.readers.cases import CaseSource, Identity, short_hash
from cspca.readers.discovery.files import ARCHIVES, InputFile, Listing, list_files
from cspca.readers.discovery.names import with_unique_names
from cspca.readers.tables.clinical import join_clinical
from cspca.readers.tables.sheets import is_table
from cspca.readers.volumes.cases import manifest_cases, named_cases, scan_named
from cspca.readers.volumes.images import volume_stem

logger = logging.getLogger(__name__)

NEVER_DICOM = (".csv", ".db", ".html", ".json", ".md", ".png", ".raw", ".txt", ".zraw")


def find_cases(
    source: Path, *, clinical: Path | None = None, series: Path | None = None, exclude: Path | None = None
) -> list[CaseSource]:
    """The cases in an input, sorted by name. One that cannot be used is there too, with its refusal.

    Args:
        source: A folder of any depth, a zip, a T2 volume with its other scans beside it, or a CSV manifest.
        clinical: A CSV of PSA values.
        series: A CSV that says which DICOM series to use, for the cases that it names.
        exclude: A folder inside `source` that is not searched.

    Raises:
        InputError: There is no case at all, or a table cannot be used.
    """
    if not os.access(source, os.R_OK):
        raise InputError(f"{source} does not exist or may not be read: check the path and its permissions.")
    if is_table(source):
        cases = manifest_cases(source)
        cases = with_unique_names(cases, [case.name for case in cases])
    else:
        cases = _search(Path(os.path.normpath(source.absolute())), series=series, exclude=exclude)
    if not cases:
        raise InputError(
            f"{source} holds no case: give MR studies in DICOM, volumes named like CASE_t2w.mha and CASE_adc.mha, "
            "or a CSV manifest with the columns case, t2w and adc."
        )
    if series and not any(case.is_dicom for case in cases):
        raise InputError(f"{series} chooses DICOM series, but the input has none: choose volumes with a manifest.")
    return sorted(join_clinical(cases, clinical) if clinical else cases, key=lambda case: case.name)


def _search(source: Path, *, series: Path | None, exclude: Path | None) -> list[CaseSource]:
    if source.is_file() and not source.name.lower().endswith(ARCHIVES):
        return _case_around(source)
    listing = list_files(source, exclude=exclude)
    volumes: list[InputFile] = []
    others: list[InputFile] = []
    for file in listing.files:
        name = (file.member or file.path).rpartition("/")[2]
        if volume_stem(name):
            volumes.append(file)
        elif not name.lower().endswith(NEVER_DICOM):
            others.append(file)
    named = named_cases(volumes)
    if unnamed := sum(not scan_named(file.location) for file in volumes):
        logger.info("Volumes left out because their names do not end in t2w, adc or hbv: %d.", unnamed)
    places = [os.path.relpath(place.folder / place.prefix, source) for place in named]
    hashed = [*_dicom_cases(others, listing, series=series), *_closed_cases(listing, source)]
    return with_unique_names([*named.values(), *hashed], [*places, *(case.name for case in hashed)])


def _case_around(t2w: Path) -> list[CaseSource]:
    """The one case that a T2 volume belongs to."""
    named = scan_named(t2w) if volume_stem(t2w.name) else None
    if not named or named[1] is not Scan.T2W:
        raise InputError(f"{t2w} is not a volume named like CASE_t2w.mha: give a folder, a zip or a CSV manifest.")
    place = named[0]
    beside = t2w.parent.iterdir() if place.folder == t2w.parent else place.folder.rglob("*")
    others = [path for path in beside if volume_stem(path.name) and scan_named(path) != named]
    case = named_cases(InputFile(str(path)) for path in (t2w, *sorted(others)))[place]
    return with_unique_names([case], [case.name])


def _dicom_cases(files: list[InputFile], listing: Listing, *, series: Path | None) -> list[CaseSource]:
    """Import pydicom only for an input that may hold DICOM."""
    if not files:
        return []
    from cspca.readers.dicom.studies import dicom_cases

    return dicom_cases(files, series=series, closed=listing.closed)


def _closed_cases(listing: Listing, source: Path) -> list[CaseSource]:
    """A refused case for each place that could not be searched, so that no study is lost without a word."""
    return [
        CaseSource(
            name=f"unread-{short_hash(os.path.relpath(path, source), 12)}",
            identity=Identity(path=str(path)),
            refusal=reason,
        )
        for path, reason in listing.closed.items()
    ]
