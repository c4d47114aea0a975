"""Compressed MetaImage files of a few regions on a large, otherwise empty grid.

ITK's writer needs the whole volume in memory twice, and on a full disk it leaves a small file cut short with no error.
"""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from cspca.imaging.geometry import Box, Geometry, Region
from cspca.system.storage import whole_file

ELEMENT_TYPES = {"float32": "MET_FLOAT", "uint8": "MET_UCHAR"}
ZLIB_HEADER, LAST_BLOCK = b"\x78\x01", b"\x03\x00"


def write_regions(path: Path, values: Mapping[Region, float], geometry: Geometry, *, dtype: DTypeLike) -> None:
    """Write a volume that holds each region's value on a background of 0, whole or not at all."""
    voxels = _zlib_stream(_slices(values, geometry, np.dtype(dtype).newbyteorder("<")))
    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": len(voxels),
        "TransformMatrix": _spaced(geometry.axes.T.ravel()),
        "Offset": _spaced(geometry.origin),
        "ElementSpacing": _spaced(geometry.spacing),
        "DimSize": _spaced(geometry.size),
        "ElementType": ELEMENT_TYPES[np.dtype(dtype).name],
        "ElementDataFile": "LOCAL",
    }
    with whole_file(path) as partial:
        partial.write_bytes("".join(f"{name} = {value}\n" for name, value in fields.items()).encode() + voxels)


def _spaced(numbers: Iterable[float]) -> str:
    return " ".join(map(str, numbers))


def _slices(values: Mapping[Region, float], geometry: Geometry, dtype: np.dtype[np.generic]) -> Iterator[bytes]:
    empty = np.zeros(geometry.shape[1:], dtype).tobytes()
    for z in range(geometry.shape[0]):
        here = [region for region in values if region.box.start[0] <= z < region.box.stop[0]]
        box = Box((z, 0, 0), (1, *geometry.shape[1:]))
        plane = np.zeros(box.shape, dtype)
        for region in here:
            plane[region.within(box)] = values[region]
        yield plane.tobytes() if here else empty


def _zlib_stream(slices: Iterable[bytes]) -> bytes:
    """One zlib stream (RFC 1950) of slices that are deflated apart, so that the empty one is deflated only once."""
    deflate, blocks, checksum = lru_cache(maxsize=1)(_deflated), [], zlib.adler32(b"")
    for content in slices:
        blocks.append(deflate(content))
        checksum = zlib.adler32(content, checksum)
    return b"".join([ZLIB_HEADER, *blocks, LAST_BLOCK, checksum.to_bytes(4)])


def _deflated(content: bytes) -> bytes:
    compressor = zlib.compressobj(zlib.Z_BEST_SPEED, wbits=-zlib.MAX_WBITS)
    return compressor.compress(content) + compressor.flush(zlib.Z_SYNC_FLUSH)
