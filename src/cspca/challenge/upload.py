"""The checks that Grand Challenge makes on an uploaded image, made here before the wait for an upload."""

import re
import tarfile
import zlib
from pathlib import PurePosixPath
from typing import IO

import msgspec
from msgspec import Struct

from cspca.errors import InputError

GIB = 2**30
LARGEST_ARCHIVE = 10 * GIB
LARGEST_METADATA = 2**20
"""Larger members of an archive are layers, which are skipped."""


class _Entry(Struct, rename="pascal"):
    config: str


class _Settings(Struct, rename="pascal"):
    user: str = ""
    labels: dict[str, str] | None = None


class _Image(Struct):
    architecture: str
    config: _Settings


def check_archive(stream: IO[bytes], *, name: str, size: int) -> str:
    """The digest of the image in a saved archive. It raises `InputError` if Grand Challenge would refuse the archive.

    Args:
        stream: The archive, which is read once from start to end.
        name: Its file name.
        size: Its size in bytes.
    """
    try:
        if not name.endswith((".tar", ".tar.gz", ".tar.xz")):
            raise ValueError("its name must end in .tar, .tar.gz or .tar.xz")
        if size > LARGEST_ARCHIVE:
            raise ValueError(f"it must be no larger than {LARGEST_ARCHIVE // GIB} GiB")
        return _checked_digest(_metadata(stream))
    except (ValueError, tarfile.TarError, zlib.error, msgspec.DecodeError) as cause:
        raise InputError(f"Grand Challenge would refuse {name}: {cause}.") from cause


def _metadata(stream: IO[bytes]) -> dict[str, bytes]:
    """The archive's small files, by name."""
    files = {}
    with tarfile.open(fileobj=stream, mode="r|*") as archive:
        for member in archive:
            content = archive.extractfile(member) if member.isfile() and member.size <= LARGEST_METADATA else None
            if content:
                files[member.name] = content.read()
    return files


def _checked_digest(files: dict[str, bytes]) -> str:
    if "manifest.json" not in files:
        raise ValueError("it must have manifest.json at its root, as the output of `docker save` has")
    entries = msgspec.json.decode(files["manifest.json"], type=list[_Entry])
    if len(entries) != 1:
        raise ValueError(f"it must hold one image, not {len(entries)}")
    digest = PurePosixPath(entries[0].config).stem
    if entries[0].config not in files or not re.fullmatch("[0-9a-f]{64}", digest):
        raise ValueError("it must hold the image's configuration, named by its digest")
    image = msgspec.json.decode(files[entries[0].config], type=_Image)
    if image.config.user.partition(":")[0].lower() in ("", "root", "0"):
        raise ValueError("the image must not run as root")
    if image.architecture != "amd64":
        raise ValueError(f"the image must be for amd64, not {image.architecture}")
    if (image.config.labels or {}).get("org.grand-challenge.api-method", "exec") not in ("exec", "invoke"):
        raise ValueError("the label org.grand-challenge.api-method must be exec or invoke")
    return digest
