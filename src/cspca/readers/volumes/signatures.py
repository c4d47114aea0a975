"""What a file that is named like a volume really is, by its first bytes. An intact file is not called damaged."""

import re
import zlib
from contextlib import suppress
from pathlib import Path

from cspca.readers.volumes.integrity import METAIMAGE_DATA
from cspca.system.storage import LFS_POINTER

HEAD_BYTES = 2**12
GZIP = b"\x1f\x8b"
SIGNATURES = {
    "NIfTI-2": (rb"\A.{4}n[+i]2\0", ()),
    "NIfTI-1": (rb"\A.{344}n\+1\0", (".nii", ".nii.gz")),
    "NRRD": (rb"\ANRRD000", (".nrrd",)),
    "MetaImage": (rb"\A(ObjectType|NDims) ?=", (".mha", ".mhd")),
    "DICOM": (rb"\A.{128}DICM", ()),
    "zip": (rb"\APK\x03\x04", ()),
}
"""Each format's first bytes, and the suffixes under which it is read."""


def format_fault(path: Path, suffix: str) -> str | None:
    """Why a file cannot be read as what its suffix says, as the end of a sentence, if its first bytes show that."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head:
        return "is empty: copy or download it again."
    if head.startswith(LFS_POINTER):
        return "is a Git LFS pointer, not a scan: run git lfs pull."
    if head.startswith(GZIP):
        if not suffix.endswith(".gz"):
            return "is packed with gzip: unpack it or, if it is NIfTI, name it .nii.gz."
        with suppress(zlib.error):
            head = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16).decompress(head, HEAD_BYTES)
    for name, (signature, suffixes) in SIGNATURES.items():
        if re.search(signature, head, re.DOTALL) and suffix not in suffixes:
            remedy = f"name it {suffixes[0]}" if suffixes else "save the scan as NIfTI-1, MetaImage or NRRD"
            return f"is a {name} file, which is not read as {suffix}: {remedy}."
    return _missing_voxels(path, head) if suffix == ".mhd" else None


def _missing_voxels(path: Path, header: bytes) -> str | None:
    data = METAIMAGE_DATA.search(header)
    name = data[1].decode(errors="replace") if data else ""
    if name.lower().endswith("raw") and not (path.parent / name).exists():
        return "is only a header, and its .raw or .zraw file is missing: put that beside it."
    return None
