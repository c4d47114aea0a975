"""Which case and scan a volume's name, or its folder's, says that it is."""

import re
from dataclasses import dataclass
from pathlib import Path

from cspca.imaging.scans import Scan
from cspca.readers.grand_challenge import SOCKETS
from cspca.readers.volumes.images import volume_stem

WORDS = {Scan.T2W: ("t2w", "t2"), Scan.ADC: ("adc",), Scan.HBV: ("hbv", "dwi", "highb")}
"""What a scan is called at the end of a file's name, as a folder, and as a manifest's column."""
SCANS = {word: scan for scan, words in WORDS.items() for word in words}
ENDING = re.compile(rf"(?:(?P<case>.*)[-_. ])?(?P<word>{'|'.join(SCANS)})", re.IGNORECASE | re.DOTALL)
CHANNEL = re.compile(r"(?:(?P<case>.*)[-_. ])?(?P<channel>00\d\d)", re.DOTALL)
LABEL_FOLDERS = {"labelstr", "labelsts"}
"""Where nnU-Net keeps masks, whose case numbers can look like channels."""


@dataclass(frozen=True)
class Place:
    """What the files of one case share: a folder, and the start of their names, which may be empty."""

    folder: Path
    prefix: str

    @property
    def case_name(self) -> str:
        return self.prefix or self.folder.name.removesuffix(".zip")


def scan_named(location: Path) -> tuple[Place, Scan] | None:
    """The case and scan that a volume's words give, in its name or its folder's."""
    stem, folder = volume_stem(location.name) or "", location.parent
    for scan, socket in SOCKETS.items():
        if folder.match(socket):
            return Place(folder.parent.parent, ""), scan
    ending, by_folder = ENDING.fullmatch(stem), SCANS.get(folder.name.lower())
    if by_folder and not ending:
        return Place(folder.parent, stem), by_folder
    if not ending or folder.name.lower() in LABEL_FOLDERS:
        return None
    return Place(folder.parent if by_folder else folder, ending["case"] or ""), SCANS[ending["word"].lower()]


def channel_named(location: Path) -> tuple[Place, int] | None:
    """The case and channel of a volume that is named as nnU-Net does, such as `p7_0001.nii.gz`."""
    numbered = CHANNEL.fullmatch(volume_stem(location.name) or "")
    if not numbered or location.parent.name.lower() in LABEL_FOLDERS:
        return None
    return Place(location.parent, numbered["case"] or ""), int(numbered["channel"])


def place_named(location: Path) -> Place | None:
    named = scan_named(location) or channel_named(location)
    return named[0] if named else None


def printable(name: str) -> str:
    """A file's name as one line of valid text."""
    return "".join(character if character.isprintable() else "?" for character in name)
