"""Files that appear whole or not at all, and versioned JSON."""

import codecs
import hashlib
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cspca.errors import CspcaError

Record = TypeVar("Record")
Migration = Callable[[dict[str, Any]], dict[str, Any]]
LFS_POINTER = b"version https://git-lfs"
"""How a file begins that Git LFS has not fetched."""


class _Versioned(msgspec.Struct):
    format_version: int


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix beside `path`, and move it there if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{secrets.token_hex(4)}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def checksum(path: Path) -> str:
    """The SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_json(path: Path, value: object) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def read_versioned(
    path: Path,
    kind: type[Record],
    *,
    newest: int,
    migrations: Mapping[int, Migration] | None = None,
    error: type[CspcaError] = CspcaError,
) -> Record:
    """Read a JSON file that has a `format_version`, refusing one from a later release.

    `migrations` has, for an earlier version, the function that turns its fields into those of the next. A version
    whose fields only gained defaults needs none.
    """
    try:
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)  # which Notepad adds
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if version > newest:
            raise error(f"{path} has format version {version}, but this cspca reads up to {newest}: upgrade cspca.")
        if version < newest:
            fields = msgspec.json.decode(content)
            for earlier, migrate in sorted((migrations or {}).items()):
                if earlier >= version:
                    fields = migrate(fields)
            content = msgspec.json.encode(fields | {"format_version": newest})
        return msgspec.json.decode(content, type=kind)
    except (OSError, msgspec.DecodeError) as cause:
        raise error(f"{path} cannot be read ({cause}): restore it, or make it again.") from cause
