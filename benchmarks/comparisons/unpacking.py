"""How fast the machine can decompress volumes."""

import zlib
from collections.abc import Iterable
from pathlib import Path

from comparisons.timing import seconds
from cspca.readers.volumes.integrity import METAIMAGE_DATA
from cspca.system.hardware import allowed_cores


def unpacking_seconds(paths: Iterable[Path]) -> float:
    """Decompressing `.mha` and `.nii.gz` files from memory, shared evenly among the cores."""
    total = 0.0
    for path in paths:
        content = path.read_bytes()
        stream = content[METAIMAGE_DATA.search(content).end() :] if path.suffix == ".mha" else content
        total += seconds(lambda stream=stream: _unpack(stream), repeats=1)
    return total / allowed_cores()


def _unpack(stream: bytes) -> None:
    """In pieces that stay in the cache, since nothing is kept."""
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    while not unpacker.eof:
        unpacker.decompress(stream, 2**20)
        stream = unpacker.unconsumed_tail
