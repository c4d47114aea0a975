"""Cases whose volumes are told apart by their names, or by an nnU-Net task's list of channels."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from cspca.errors import InputError
from cspca.imaging.scans import Scan
from cspca.readers.cases import CaseSource
from cspca.readers.discovery.files import InputFile
from cspca.readers.grand_challenge import CLINICAL_FILE
from cspca.readers.tables.clinical import read_clinical_json
from cspca.readers.volumes.assembly import is_complete, with_volumes
from cspca.readers.volumes.channels import IMAGE_FOLDERS, USUAL_CHANNELS, task_channels
from cspca.readers.volumes.images import volume_stem
from cspca.readers.volumes.naming import Place, channel_named, scan_named
from cspca.readers.volumes.stored import VolumeFile


@dataclass
class NamedVolumes:
    """The volumes of one case, by what their names say that they are."""

    place: Place
    scans: dict[Scan, list[VolumeFile]] = field(default_factory=lambda: defaultdict(list))
    refusal: str | None = None

    @property
    def files(self) -> set[InputFile]:
        return {volume.file for volumes in self.scans.values() for volume in volumes}

    def case(self) -> CaseSource:
        case = CaseSource(name=self.place.case_name, refusal=self.refusal)
        try:
            self._check_complete()
            case = with_volumes(case, self.scans, reason="by its name or folder")
            clinical = self.place.folder / CLINICAL_FILE
            if not self.place.prefix and clinical.exists():
                case = replace(case, clinical=read_clinical_json(clinical))
        except InputError as error:
            return case.refused(error)
        return case

    def _check_complete(self) -> None:
        if self.scans and not is_complete(self.scans):
            missing = Scan.ADC if Scan.T2W in self.scans else Scan.T2W
            other = next(iter(self.scans.values()))[0].label
            raise InputError(
                f"{other} has no {missing.noun} beside it: add one whose name ends in {missing}, or write a manifest."
            )


def group_by_name(volumes: Iterable[InputFile]) -> list[NamedVolumes]:
    """Group volumes into cases. Those whose names say nothing, such as masks and results, are left out."""
    groups: dict[Place, NamedVolumes] = {}
    tasks: dict[Path, dict[int, Scan] | None] = {}
    for file in volumes:
        try:
            roles = _roles(file, tasks)
        except InputError as error:
            place = _channel_place(file)
            groups[place] = NamedVolumes(place, refusal=str(error))
            continue
        for place, scan, volume in roles:
            groups.setdefault(place, NamedVolumes(place)).scans[scan].append(volume)
    return list(groups.values())


def _roles(file: InputFile, tasks: dict[Path, dict[int, Scan] | None]) -> list[tuple[Place, Scan, VolumeFile]]:
    """What a file is. `tasks` keeps each folder's channels. A 4D file of the Medical Segmentation Decathlon has all."""
    location = file.location
    named, numbered = scan_named(location), channel_named(location)
    if named:
        return [(*named, VolumeFile(file))]
    if not numbered and location.parent.name.lower() not in IMAGE_FOLDERS:
        return []
    if location.parent not in tasks:
        tasks[location.parent] = task_channels(file)
    channels, place = tasks[location.parent], _channel_place(file)
    if not numbered:
        return [(place, scan, VolumeFile(file, (channel,))) for channel, scan in (channels or {}).items()]
    scan = (channels or USUAL_CHANNELS).get(numbered[1])
    return [(place, scan, VolumeFile(file))] if scan else []


def _channel_place(file: InputFile) -> Place:
    numbered = channel_named(file.location)
    return numbered[0] if numbered else Place(file.location.parent, volume_stem(file.location.name) or "")
