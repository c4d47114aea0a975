"""Sorting an input's volumes into cases: by BIDS's rules, else by their names, else by their sidecars."""

import logging
from collections.abc import Sequence
from pathlib import Path

from cspca.readers.cases import CaseSource
from cspca.readers.discovery.files import InputFile
from cspca.readers.discovery.unpacked import without_unpacked_copies
from cspca.readers.series.kinds import Kind
from cspca.readers.series.study import Study
from cspca.readers.volumes.assembly import is_complete
from cspca.readers.volumes.converted import Groups, bids_sessions, dcm2niix_studies, study_of
from cspca.readers.volumes.images import volume_stem
from cspca.readers.volumes.named import NamedVolumes, group_by_name
from cspca.readers.volumes.naming import Place

logger = logging.getLogger(__name__)


def sort_volumes(volumes: Sequence[InputFile]) -> list[tuple[Place, CaseSource | Study]]:
    """Each case with its place. A `Study` is one whose scans are yet to be chosen."""
    volumes = without_unpacked_copies(volumes)
    converted = bids_sessions(volumes)
    left = _without(volumes, _files_of(converted))
    groups = group_by_name(left)
    complete = [group for group in groups if is_complete(group.scans)]
    left = _without(left, {file for group in complete for file in group.files})

    places = {group.place for group in complete}
    converted += [(place, files) for place, files in dcm2niix_studies(left) if place not in places]
    described = _files_of(converted)
    stems = {file.location.with_name(volume_stem(file.location.name) or "") for file in described}
    incomplete = [group for group in groups if not is_complete(group.scans)]
    refused = [group for group in incomplete if not _is_converters(group, described, stems)]

    unused = _without(left, described | {file for group in refused for file in group.files})
    if unused:
        logger.info("Volumes left out because their names do not end in t2w, adc or hbv: %d.", len(unused))
    studies = [(place, study_of(place, files)) for place, files in converted]
    return [
        *((group.place, group.case()) for group in (*complete, *refused)),
        *((place, study) for place, study in studies if _is_exam(study)),
    ]


def _is_converters(group: NamedVolumes, described: set[InputFile], stems: set[Path]) -> bool:
    """Whether an incomplete case is only files that have sidecars, or the copy that dcm2niix names `<series>_ADC`."""
    is_copy = group.place.folder / group.place.prefix in stems
    return not group.refusal and (is_copy or group.files <= described)


def _is_exam(study: Study) -> bool:
    """Whether a study is worth a result or a refusal, as a lone T1 or mask is not."""
    return bool(study.case.refusal or {Kind.T2W, Kind.ADC, Kind.DIFFUSION} & set(study.kinds.values()))


def _files_of(groups: Groups) -> set[InputFile]:
    return {converted.file for _, files in groups for converted in files}


def _without(files: Sequence[InputFile], taken: set[InputFile]) -> list[InputFile]:
    return [file for file in files if file not in taken]
