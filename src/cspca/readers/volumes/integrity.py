"""Finding the damage that ITK reads past.

ITK pads a truncated NIfTI with zeros, and returns whatever a corrupt compressed stream decodes to.
"""

import gzip
import re
import zlib
from pathlib import Path

import SimpleITK as sitk

HEADER_BYTES = 2**20
PIECE_BYTES = 2**14
METAIMAGE_DATA = re.compile(rb"^ElementDataFile\s*=\s*(.*?)\s*?\n", re.MULTILINE)
METAIMAGE_COMPRESSED = re.compile(rb"^CompressedData\s*=\s*[Tt1]", re.MULTILINE)
NRRD_COMPRESSED = re.compile(rb"^encoding:\s*gz.*?\n\r?\n(?=\x1f\x8b)", re.MULTILINE | re.DOTALL)


def is_intact(path: Path, image: sitk.Image) -> bool:
    """Whether the file that `image` was just read from is whole.

    A compressed stream ends in a checksum of its content. Comparing that with the voxels costs far less than
    unpacking again, which is left for files whose voxels ITK has rescaled or reordered.
    """
    voxels = sitk.GetArrayViewFromImage(image).data
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    try:
        if ".nii" in path.name[-7:].lower():
            return _is_whole_nifti(path, image, compressed=header.startswith(b"\x1f\x8b"))
        nrrd = NRRD_COMPRESSED.search(header) if header.startswith(b"NRRD") else None
        if nrrd:
            stream = path.read_bytes()[nrrd.end() :]
            return zlib.crc32(voxels).to_bytes(4, "little") == stream[-8:-4] or _unpacks(stream)
        data = METAIMAGE_DATA.search(header)
        if data and METAIMAGE_COMPRESSED.search(header, endpos=data.start()):
            local = data[1].upper() == b"LOCAL"
            stream = path.read_bytes()[data.end() :] if local else (path.parent / data[1].decode()).read_bytes()
            return zlib.adler32(voxels).to_bytes(4, "big") == stream[-4:] or _unpacks(stream)
    except zlib.error:
        return False
    return True


def _is_whole_nifti(path: Path, image: sitk.Image, *, compressed: bool) -> bool:
    offset = int(float(image.GetMetaData("vox_offset")))
    size = offset + image.GetNumberOfPixels() * int(image.GetMetaData("bitpix")) // 8
    if not compressed:
        return path.stat().st_size >= size
    with gzip.open(path) as file:
        checksum = zlib.crc32(sitk.GetArrayViewFromImage(image).data, zlib.crc32(file.read(offset)))
        if checksum.to_bytes(4, "little") == path.read_bytes()[-8:-4]:
            return True
        return file.seek(size + HEADER_BYTES) >= size


def _unpacks(stream: bytes) -> bool:
    """Whether a zlib or gzip stream runs to its end. Unpacking in pieces keeps memory flat."""
    unpacker = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32)
    for start in range(0, len(stream), PIECE_BYTES):
        unpacker.decompress(stream[start : start + PIECE_BYTES])
    return unpacker.eof
