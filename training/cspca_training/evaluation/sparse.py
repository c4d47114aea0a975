"""Reading volumes that are almost all zero, as maps and masks are.

Nearly all of ITK's time on them goes into allocating and checking empty voxels. So the two usual formats are unpacked
a slice at a time. Any other file, and any that looks damaged, goes to `read_volume`, which reads or refuses it.
"""

import math
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from cspca.imaging.geometry import Box, Geometry, Region, union
from cspca.readers.volumes.images import read_geometry, read_volume

NIFTI_TYPES = {2: "u1", 4: "<i2", 8: "<i4", 16: "<f4", 64: "<f8", 512: "<u2"}
NIFTI_HEADER = struct.Struct("<i66xh36xfff224x4s4x")
"""The header's size, the voxel type, where the voxels start, their slope and intercept, and the magic string."""
METAIMAGE_TYPES = {b"MET_UCHAR": "u1", b"MET_FLOAT": "<f4", b"MET_DOUBLE": "<f8"}
METAIMAGE_END = re.compile(rb"\nElementType = (\w+)\nElementDataFile = LOCAL\n")


@dataclass(frozen=True, eq=False)
class Sparse:
    """`values` holds the voxels of `region.box`. Those outside `region` are zero."""

    region: Region
    values: NDArray[Any]

    @classmethod
    def of(cls, slices: Iterable[NDArray[Any]]) -> Self:
        """From slices (y, x), of which only what is marked is kept."""
        parts = []
        for z, plane in enumerate(slices):
            if (marked := plane != 0).any():
                box = Box.around(marked[None])
                parts.append((Region(box.shifted((z, 0, 0)), box.cut(marked[None])), box.cut(plane[None])))
        region = union(part for part, _ in parts)
        values = np.zeros(region.box.shape, dtype=parts[0][1].dtype if parts else np.uint8)
        for part, block in parts:
            values[part.box.shifted(np.negative(region.box.start)).slices] = block
        return cls(region, values)

    def under(self, part: Region) -> NDArray[Any]:
        """The values of the voxels in a part of the region."""
        return self.values[part.box.shifted(np.negative(self.region.box.start)).slices][part.mask]


def read_sparse(path: Path) -> tuple[Sparse, Geometry]:
    geometry = read_geometry(path)
    with suppress(zlib_ng.error, struct.error, ValueError, KeyError):  # type: ignore[arg-type]  # a wrong stub
        return Sparse.of(_unpacked_slices(path, geometry.shape)), geometry
    image = read_volume(path)
    return Sparse.of(sitk.GetArrayViewFromImage(image)), geometry


def _unpacked_slices(path: Path, shape: tuple[int, ...]) -> Iterator[NDArray[Any]]:
    """It raises unless the file is a plain, compressed, little-endian NIfTI or MetaImage, whole to its checksum."""
    stream = zlib_ng.decompressobj(wbits=zlib_ng.MAX_WBITS | 32)
    if path.name.endswith(".nii.gz"):
        header = stream.decompress(path.read_bytes(), NIFTI_HEADER.size)
        dtype, rest = _nifti_type(header), stream.unconsumed_tail
    elif path.suffix == ".mha":
        dtype, rest = _metaimage_body(path.read_bytes())
    else:
        raise ValueError("another format")
    for _ in range(shape[0]):
        plane = stream.decompress(rest, math.prod(shape[1:]) * np.dtype(dtype).itemsize)
        rest = stream.unconsumed_tail
        yield np.frombuffer(plane, dtype).reshape(shape[1:])
    if stream.decompress(rest, 1) or not stream.eof:
        raise ValueError("the stream does not end with the volume")


def _nifti_type(header: bytes) -> str:
    size, kind, offset, slope, intercept, magic = NIFTI_HEADER.unpack(header)
    if (size, offset, intercept, magic) != (348, NIFTI_HEADER.size, 0, b"n+1\0") or slope not in (0, 1):
        raise ValueError("not a plain NIfTI")
    return NIFTI_TYPES[kind]


def _metaimage_body(content: bytes) -> tuple[str, bytes]:
    end = METAIMAGE_END.search(content, endpos=2**16)
    if (
        not end
        or b"MSB = False" not in content[: end.start()]
        or b"CompressedData = True" not in content[: end.start()]
    ):
        raise ValueError("not a plain MetaImage")
    return METAIMAGE_TYPES[end[1]], content[end.end() :]
