"""Zips that lie beside what was unpacked from them. Each case is to be found once."""

from collections import defaultdict
from collections.abc import Sequence

from cspca.readers.discovery.files import READ_ERRORS, InputFile
from cspca.readers.volumes.naming import Place, place_named

HEAD_BYTES = 2**16
FEWEST_TELLING_VALUES = 32
"""A stretch with fewer different bytes is blank, and may be the same in two patients' scans."""


def without_unpacked_copies(volumes: Sequence[InputFile]) -> list[InputFile]:
    """Drop a zip's case if all of it is on disk too, or else the part of it that is on disk."""
    on_disk: defaultdict[tuple[str, str], list[InputFile]] = defaultdict(list)
    zipped: defaultdict[Place, list[InputFile]] = defaultdict(list)
    if not any(file.member for file in volumes):
        return list(volumes)
    for file in volumes:
        if file.member:
            zipped[_place(file)].append(file)
        else:
            on_disk[_place(file).case_name, file.location.name].append(file)
    dropped: set[InputFile] = set()
    for place, members in zipped.items():
        copies = [_copies(member, on_disk[place.case_name, member.location.name]) for member in members]
        dropped.update(members if all(copies) else (file for files in copies for file in files))
    return [file for file in volumes if file not in dropped]


def _place(file: InputFile) -> Place:
    return place_named(file.location) or Place(file.location.parent, "")


def _copies(member: InputFile, files: list[InputFile]) -> list[InputFile]:
    """Those of the files that have a member's size and content."""
    try:
        files = [file for file in files if file.size() == member.size()]
        head = member.read(HEAD_BYTES) if files else b""
        if files and len(set(head[HEAD_BYTES // 2 :])) < FEWEST_TELLING_VALUES:
            return [file for file in files if file.read() == member.read()]
        return [file for file in files if file.read(HEAD_BYTES) == head]
    except READ_ERRORS:
        return []
