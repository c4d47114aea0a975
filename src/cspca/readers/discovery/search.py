"""Finding the cases in whatever a user points at. Only names and headers are read, and no file can stop the search."""

import os
from dataclasses import replace
from pathlib import Path

from cspca.errors import InputError
from cspca.imaging.scans import Scan
from cspca.readers.cases import CaseSource, Identity, short_hash
from cspca.readers.discovery.files import ARCHIVES, InputFile, Listing, list_files
from cspca.readers.discovery.names import with_unique_names
from cspca.readers.discovery.volumes import sort_volumes
from cspca.readers.series.overrides import cases_of
from cspca.readers.series.study import Study
from cspca.readers.tables.clinical import join_clinical
from cspca.readers.tables.sheets import TABLE_SUFFIXES, is_table
from cspca.readers.volumes.cases import manifest_cases
from cspca.readers.volumes.images import volume_stem
from cspca.readers.volumes.named import group_by_name
from cspca.readers.volumes.naming import place_named

NEVER_DICOM = (*TABLE_SUFFIXES, ".bval", ".bvec", ".db", ".html", ".json", ".md", ".png", ".raw", ".txt", ".zraw")

AnyPath = str | os.PathLike[str]


def find_cases(
    source: AnyPath,
    *,
    clinical: AnyPath | None = None,
    series: AnyPath | None = None,
    exclude: AnyPath | None = None,
    workers: int = 1,
) -> list[CaseSource]:
    """The cases in an input, sorted by name. One that cannot be used is there too, with its refusal.

    Args:
        source: A folder of any depth, a zip, a T2 volume with its other scans beside it, or a manifest.
        clinical: A table of PSA values.
        series: A table that says which series to use, for the cases that it names.
        exclude: A folder inside `source` that is not searched.
        workers: How many processes may read the headers of a large DICOM export.

    Raises:
        InputError: There is no case at all, or a table cannot be used.
    """
    source = Path(source)
    if not os.access(source, os.R_OK):
        raise InputError(f"{source} does not exist or may not be read: check the path and its permissions.")
    cases, studies = _find(source, exclude=Path(exclude) if exclude else None, workers=workers)
    if not (cases or studies):
        raise InputError(
            f"{source} holds no case: give MR studies in DICOM, volumes named like CASE_t2w.mha and CASE_adc.mha, "
            "or a CSV manifest with the columns case, t2w and adc."
        )
    if series and not studies:
        raise InputError(f"{series} chooses among series, but the input has none: choose volumes with a manifest.")
    cases += cases_of(studies, series=Path(series) if series else None)
    if clinical:
        cases = join_clinical(cases, Path(clinical))
    return sorted(cases, key=lambda case: case.name)


def _find(source: Path, *, exclude: Path | None, workers: int) -> tuple[list[CaseSource], list[Study]]:
    """The cases whose scans are given, and the studies whose scans must be chosen, under their final names."""
    if is_table(source):
        cases = manifest_cases(source)
        return with_unique_names(cases, [case.name for case in cases]), []
    source = Path(os.path.normpath(source.absolute()))
    if source.is_file() and not source.name.lower().endswith(ARCHIVES):
        case = _case_around(source)
        return with_unique_names([case], [case.name]), []
    found = _search(source, list_files(source, exclude=exclude), workers=workers)
    unnamed = [each.case if isinstance(each, Study) else each for _, each in found]
    named = list(zip(with_unique_names(unnamed, [place for place, _ in found]), found, strict=True))
    cases = [case for case, (_, each) in named if not isinstance(each, Study)]
    return cases, [replace(each, case=case) for case, (_, each) in named if isinstance(each, Study)]


def _search(source: Path, listing: Listing, *, workers: int) -> list[tuple[str, CaseSource | Study]]:
    """What a folder or zip holds, each with a longer name for when two would share theirs."""
    volumes, others = [], []
    for file in listing.files:
        name = (file.member or file.path).rpartition("/")[2]
        if volume_stem(name):
            volumes.append(file)
        elif not name.lower().endswith(NEVER_DICOM):
            others.append(file)
    found = [(os.path.relpath(place.folder / place.prefix, source), each) for place, each in sort_volumes(volumes)]
    if others:
        from cspca.readers.dicom.studies import dicom_studies  # volumes need not wait for pydicom

        found += [(study.case.name, study) for study in dicom_studies(others, closed=listing.closed, workers=workers)]
    return found + [(case.name, case) for case in _closed_cases(listing, source)]


def _case_around(t2w: Path) -> CaseSource:
    """The one case that a T2 volume belongs to."""
    file = InputFile(str(t2w))
    groups = group_by_name([file]) if volume_stem(t2w.name) else []
    if not groups or not (groups[0].refusal or Scan.T2W in groups[0].scans):
        raise InputError(f"{t2w} is not a volume named like CASE_t2w.mha: give a folder, a zip or a CSV manifest.")
    place = groups[0].place
    beside = t2w.parent.iterdir() if place.folder == t2w.parent else place.folder.rglob("*")
    others = [path for path in beside if volume_stem(path.name) and place_named(path) == place]
    (group,) = group_by_name(InputFile(str(path)) for path in sorted({t2w, *others}))
    if not group.refusal:
        group.scans[Scan.T2W] = groups[0].scans[Scan.T2W]
    return group.case()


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
