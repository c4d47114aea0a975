"""Cases made of volume files, which are told apart by their names or listed in a manifest."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from cspca.errors import InputError
from cspca.imaging.scans import ChosenInput, Scan
from cspca.readers.cases import CaseSource, Identity
from cspca.readers.discovery.files import READ_ERRORS, InputFile
from cspca.readers.grand_challenge import CLINICAL_FILE, SOCKETS
from cspca.readers.scans import Volume
from cspca.readers.tables.clinical import clinical_of, read_clinical_json
from cspca.readers.tables.joining import ACCESSION, CASE, PATIENT, STUDY_DATE, STUDY_UID
from cspca.readers.tables.table import Row, read_table
from cspca.readers.volumes.images import read_volume, volume_stem

WORDS = {Scan.T2W: ("t2w", "t2"), Scan.ADC: ("adc",), Scan.HBV: ("hbv", "dwi", "highb")}
"""What a scan is called at the end of a file's name, as a folder, and as a manifest's column."""
CHANNELS = {"0000": Scan.T2W, "0001": Scan.ADC, "0002": Scan.HBV}
"""The order in which picai_prep writes nnU-Net's channels."""
SCANS = {word: scan for scan, words in WORDS.items() for word in words}
ENDING = re.compile(rf"(?:(?P<case>.*)[-_. ])?(?P<word>{'|'.join(SCANS | CHANNELS)})", re.IGNORECASE | re.DOTALL)
LABEL_FOLDERS = {"labelstr", "labelsts"}
"""Where nnU-Net keeps masks, whose case numbers can look like channels."""


@dataclass(frozen=True)
class VolumeFile:
    file: InputFile

    @property
    def path(self) -> Path | None:
        return None if self.file.member else Path(self.file.path)

    def stamp(self) -> str:
        return " ".join(file.stamp() for file in (self.file, *self._data_files()))

    def read(self) -> Volume:
        label = printable(self.file.location.name)
        if self.path:
            return Volume(label, read_volume(self.path, label=label))
        try:
            with tempfile.TemporaryDirectory() as folder:
                for file in (self.file, *(file for file in self._data_files() if file.stamp() != "unreadable")):
                    Path(folder, file.location.name).write_bytes(file.read())
                return Volume(label, read_volume(Path(folder, self.file.location.name), label=label))
        except READ_ERRORS as cause:
            raise InputError(f"{label} cannot be unpacked to a temporary folder: unpack its zip first.") from cause

    def datasets(self) -> tuple[()]:
        return ()

    def _data_files(self) -> list[InputFile]:
        """Where a detached header's voxels may be."""
        detached = self.file.location.suffix.lower() == ".mhd"
        return [self.file.with_suffix(suffix) for suffix in (".raw", ".zraw", ".RAW", ".ZRAW") if detached]


class Place(NamedTuple):
    """What the files of one case share: a folder, and the start of their names, which may be empty."""

    folder: Path
    prefix: str


def scan_named(location: Path) -> tuple[Place, Scan] | None:
    """Which case and scan a volume's name, or its folder's, says that it is."""
    stem, folder = volume_stem(location.name) or "", location.parent
    if socket := next((scan for scan, socket in SOCKETS.items() if folder.match(socket)), None):
        return Place(folder.parent.parent, ""), socket
    ending, by_folder = ENDING.fullmatch(stem), SCANS.get(folder.name.lower())
    if by_folder and (not ending or ending["word"] in CHANNELS):
        return Place(folder.parent, stem), by_folder
    if not ending or folder.name.lower() in LABEL_FOLDERS:
        return None
    place = Place(folder.parent if by_folder else folder, ending["case"] or "")
    return place, (SCANS | CHANNELS)[ending["word"].lower()]


def named_cases(volumes: Iterable[InputFile]) -> dict[Place, CaseSource]:
    """Group volumes into cases. Those whose names say nothing, such as masks and results, are left out."""
    groups: defaultdict[Place, defaultdict[Scan, list[InputFile]]] = defaultdict(lambda: defaultdict(list))
    for file in volumes:
        if named := scan_named(file.location):
            groups[named[0]][named[1]].append(file)
    return {place: _named_case(place, files) for place, files in groups.items()}


def manifest_cases(path: Path) -> list[CaseSource]:
    """One case for each row. Paths are relative to the manifest."""
    table = read_table(path, keys=WORDS[Scan.T2W])
    return [_listed_case(row, folder=path.parent) for row in table]


def printable(name: str) -> str:
    """A file's name as one line of valid text."""
    return "".join(character if character.isprintable() else "?" for character in name)


def _named_case(place: Place, files: Mapping[Scan, list[InputFile]]) -> CaseSource:
    case = CaseSource(name=place.prefix or place.folder.name.removesuffix(".zip"))
    names = {scan: [printable(file.location.name) for file in found] for scan, found in files.items()}
    for scan in Scan:
        if len(files.get(scan, ())) > 1:
            return replace(case, refusal=f"{' and '.join(names[scan])} could each be the {scan.noun}: keep only one.")
        if scan not in files and scan is not Scan.HBV:
            other = next(iter(names.values()))[0]
            return replace(case, refusal=f"{other} has no {scan.noun} beside it: add one whose name ends in {scan}.")
    case = _with_scans(case, {scan: files[scan][0] for scan in Scan if scan in files}, reason="by its name or folder")
    if place.prefix or not (place.folder / CLINICAL_FILE).exists():
        return case
    try:
        return replace(case, clinical=read_clinical_json(place.folder / CLINICAL_FILE))
    except InputError as error:
        return case.refused(error)


def _listed_case(row: Row, *, folder: Path) -> CaseSource:
    case = CaseSource(name=f"line-{row.line}")
    try:
        paths = {scan: folder / cell.replace("\\", "/") for scan in Scan if (cell := row.text(*WORDS[scan]))}
        named = scan_named(paths[Scan.T2W].absolute()) if Scan.T2W in paths else None
        by_file = named and (named[0].prefix or named[0].folder.name)
        case = replace(case, name=row.text(*CASE, "id", *PATIENT) or by_file or case.name)
        case = replace(case, identity=_listed_identity(row))
        if missing := [scan for scan in (Scan.T2W, Scan.ADC) if scan not in paths]:
            raise InputError(f"{row.place} has no {missing[0]}: give the path of the {missing[0].noun}.")
        if absent := [scan for scan, path in paths.items() if not path.is_file()]:
            raise InputError(
                f"{row.place}: the {absent[0]} is not a file, so give its path from the manifest's folder."
            )
        files = {scan: InputFile(str(path)) for scan, path in paths.items()}
        return replace(_with_scans(case, files, reason="by the manifest"), clinical=clinical_of(row))
    except InputError as error:
        return case.refused(error)
    except OSError as cause:
        return replace(case, refusal=f"{row.place} has a path that cannot be used ({cause.strerror}): correct it.")


def _with_scans(case: CaseSource, files: Mapping[Scan, InputFile], *, reason: str) -> CaseSource:
    choices = {scan: ChosenInput(source=printable(file.location.name), reason=reason) for scan, file in files.items()}
    return replace(case, scans={scan: VolumeFile(file) for scan, file in files.items()}, choices=choices)


def _listed_identity(row: Row) -> Identity | None:
    """Whose study a row says that it is, if it says."""
    patient, accession, study_uid = (row.text(*names) or "" for names in (PATIENT, ACCESSION, STUDY_UID))
    days = row.dates(*STUDY_DATE)
    if not (patient or accession or study_uid or days):
        return None
    day = min(days).isoformat() if len(days) == 1 else ""
    return Identity(patient_id=patient, accession_number=accession, study_uid=study_uid, study_date=day, path=row.place)
