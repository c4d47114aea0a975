"""The files of an input, on disk or inside zips."""

import json
import os
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath

from msgspec import Struct

from cspca.errors import InputError
from cspca.readers.limits import LARGEST_MEMBER_BYTES, LARGEST_TABLE_BYTES, MOST_EXPANSION, MOST_FILES

READ_ERRORS = (OSError, EOFError, KeyError, NotImplementedError, zipfile.BadZipFile, zlib.error)
"""What reading a file or a zip's member raises when it is gone, forbidden or damaged."""
OTHER_ARCHIVES = (".7z", ".dcm.gz", ".iso", ".rar", ".tar", ".tar.bz2", ".tar.gz", ".tar.xz", ".tar.zst", ".tgz")
ARCHIVES = (".zip", *OTHER_ARCHIVES)
ENCRYPTED = 0x1
SAMPLE_BYTES = 2**16
UNREADABLE = "unreadable"
SYSTEM_NAMES = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir"}


class InputFile(Struct, frozen=True, order=True, gc=False):
    """A file on disk, or the `member` of a zip there. Paths are strings because an export has very many."""

    path: str
    member: str = ""

    @property
    def location(self) -> Path:
        """Where the file seems to be, if a zip is taken for a folder. It is for naming, and is never opened."""
        return Path(self.path, self.member.replace("\\", "/").lstrip("/"))

    def read(self, size: int = -1) -> bytes:
        with _open_zip(self.path).open(self.member) if self.member else Path(self.path).open("rb") as file:
            return file.read(size)

    def stamp(self) -> str:
        """Text that changes when the content does."""
        try:
            if self.member:
                member = _open_zip(self.path).getinfo(self.member)
                return f"{member.file_size} {member.CRC}"
            status = Path(self.path).stat()
        except READ_ERRORS:
            return UNREADABLE
        return f"{status.st_size} {status.st_mtime_ns}"

    def sample_checksum(self) -> int:
        """A checksum of the middle of a file on disk, which tells apart files of one size and time."""
        if self.member:
            return 0
        try:
            with Path(self.path).open("rb") as file:
                file.seek(self.size() // 2)
                return zlib.crc32(file.read(SAMPLE_BYTES))
        except OSError:
            return 0

    def size(self) -> int:
        return _open_zip(self.path).getinfo(self.member).file_size if self.member else Path(self.path).stat().st_size

    def exists(self) -> bool:
        if self.member:
            return self.stamp() != UNREADABLE
        return os.path.isfile(self.path)  # noqa: PTH113, as Path.is_file raises in a folder that may not be read

    def beside(self, name: str) -> "InputFile":
        """The file at a path from this one's folder."""
        if self.member:
            return InputFile(self.path, posixpath.normpath(PurePosixPath(self.member).parent / name))
        return InputFile(os.path.normpath(Path(self.path).parent / name))

    def read_json(self) -> dict[str, object]:
        """The object in a small JSON file."""
        try:
            content = json.loads(self.read(LARGEST_TABLE_BYTES))
        except (*READ_ERRORS, ValueError, RecursionError):
            content = None
        if not isinstance(content, dict):
            raise InputError(f"{self.location.name} cannot be read as a JSON object: correct it.")
        return content


@dataclass
class Listing:
    """What a search found.

    Attributes:
        closed: The folders and archives that could not be searched, each with a reason that does not name it, because
            an export's paths often hold patients' names.
    """

    files: list[InputFile] = field(default_factory=list)
    closed: dict[Path, str] = field(default_factory=dict)
    entries: int = 0

    def count(self, entries: int) -> None:
        self.entries += entries
        if self.entries > MOST_FILES:
            raise InputError(f"The input holds over the limit of {MOST_FILES:,} files and folders: run it in parts.")


def list_files(source: Path, *, exclude: Path | None = None) -> Listing:
    """Every file in a folder or zip, at any depth, but for hidden ones and those in the folder `exclude`."""
    listing = Listing()
    for path in _walk(source, listing, exclude=exclude) if source.is_dir() else [str(source)]:
        if not path.lower().endswith(ARCHIVES):
            listing.files.append(InputFile(path))
            continue
        try:
            members = _members(path)
        except InputError as error:
            listing.closed[Path(path)] = str(error)
        else:
            listing.count(len(members))
            listing.files += members
    listing.files.sort()
    return listing


def _walk(root: Path, listing: Listing, *, exclude: Path | None) -> Iterator[str]:
    """Regular files, and broken links so that their cases are refused. Links are followed, but never in a circle."""
    pending = [(root, {root.resolve(), *root.resolve().parents, *([exclude.resolve()] if exclude else [])})]
    while pending:
        folder, barred = pending.pop()
        try:
            with os.scandir(folder) as scan:
                entries = [entry for entry in scan if not _is_hidden(entry.name)]
        except OSError as cause:
            listing.closed[folder] = f"This folder cannot be listed ({cause.strerror}): let this user read it."
            continue
        for entry in entries:
            listing.count(1)
            if _is_folder(entry):
                real = Path(entry).resolve()
                if real not in barred:
                    pending.append((Path(entry), barred | {real}))
            elif entry.is_file(follow_symlinks=False) or (entry.is_symlink() and not _is_special(Path(entry))):
                yield entry.path


def _members(path: str) -> list[InputFile]:
    """A zip's files. Python never unpacks more than the stated sizes, so checking those is enough."""
    if path.lower().endswith(OTHER_ARCHIVES):
        raise InputError("This archive is not a zip, so it was not searched: unpack it first.")
    try:
        members = [member for member in _open_zip(path).infolist() if not member.is_dir()]
    except (*READ_ERRORS, ValueError) as cause:
        raise InputError("This zip is truncated, damaged or may not be read: copy it again.") from cause
    members = [member for member in members if not any(map(_is_hidden, PurePosixPath(member.filename).parts))]
    sizes = [member.file_size for member in members]
    if max(sizes, default=0) > LARGEST_MEMBER_BYTES or sum(sizes) > MOST_EXPANSION * Path(path).stat().st_size:
        raise InputError(
            f"This zip unpacks to over {MOST_EXPANSION} times its size, or holds a file over "
            f"{LARGEST_MEMBER_BYTES >> 30} GiB: unpack it yourself if you trust it."
        )
    if any(member.flag_bits & ENCRYPTED or member.filename.lower().endswith(ARCHIVES) for member in members):
        raise InputError("This zip has a password or holds further archives: unpack it first.")
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise InputError("This zip is packed by another method than deflate: unpack it first.")
    return [InputFile(path, member.filename) for member in members]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _is_special(link: Path) -> bool:
    """Whether a link leads to a pipe or device, which would never finish being read."""
    return os.access(link, os.F_OK) and not link.is_file()


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name != "..") or name in SYSTEM_NAMES


def _open_zip(path: str) -> zipfile.ZipFile:
    status = Path(path).stat()
    return _cached_zip(path, (status.st_size, status.st_mtime_ns, os.getpid()))


@lru_cache(maxsize=1)
def _cached_zip(path: str, version: tuple[int, ...]) -> zipfile.ZipFile:
    """Keep the last zip's index. A changed file, or a forked process, must open its own."""
    return zipfile.ZipFile(path)
