"""A DICOM file's few elements that matter, read without building a data set.

An export has hundreds of files for each case, and pydicom's `Dataset` costs several times more than its parser.
"""

import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from io import BytesIO
from math import isfinite

from pydicom import Dataset, dcmread
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.filereader import data_element_generator
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian

from cspca.readers.discovery.files import InputFile
from cspca.readers.limits import LARGEST_MEMBER_BYTES

PREAMBLE_BYTES = 132
HEADER_BYTES = (2**14, 2**18, 2**23, LARGEST_MEMBER_BYTES)
"""How much of a file is tried in turn, until its header fits."""
BARE_STARTS = (b"\x02\0\0\0", b"\x02\0\x01\0", b"\x08\0")
"""How a file that has no preamble begins."""
PIXEL_GROUP = b"\xe0\x7f"
PIXEL_DATA = PIXEL_GROUP + b"\x10\0"
NEEDED_SEQUENCES = (b"\x00\x52", b"\x40\0\x96\x90")
"""How the functional groups and the real-world value mapping begin."""
UNDEFINED_LENGTH = b"\xff\xff\xff\xff"
ITEM_START = b"\xfe\xff\x00\xe0"
SEQUENCE_END = b"\xfe\xff\xdd\xe0\0\0\0\0"
BINARY_FORMATS = {"US": "H", "SS": "h", "UL": "I", "SL": "i", "FL": "f", "FD": "d"}
FUNCTIONAL_GROUPS = (
    "PixelMeasuresSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelValueTransformationSequence",
    "RealWorldValueMappingSequence",
    "MRImageFrameTypeSequence",
    "MRTimingAndRelatedParametersSequence",
    "MREchoSequence",
    "MRModifierSequence",
    "MRDiffusionSequence",
)


@cache
def tag_of(keyword: str) -> int:
    if (tag := tag_for_keyword(keyword)) is None:
        raise KeyError(keyword)
    return tag


@dataclass(frozen=True)
class Elements:
    """Undecoded elements by tag. A missing or malformed value reads as empty."""

    raw: Mapping[int, RawDataElement | DataElement]
    pixel_bytes: range | None = None
    """Where the pixel data lie in the file, if they are little-endian and uncompressed."""

    def bytes_at(self, tag: int) -> bytes:
        element = self.raw.get(tag)
        return element.value if element is not None and isinstance(element.value, bytes) else b""

    def code(self, keyword: str) -> str:
        """A value in plain ASCII, such as a UID or a code string."""
        return self.bytes_at(tag_of(keyword)).decode("latin-1").strip("\0 ")

    def text(self, keyword: str) -> str:
        """A value in the file's character set."""
        return decode_bytes(self.bytes_at(tag_of(keyword)), self._encodings, {ord("^"), ord("=")}).strip("\0 ")

    @cached_property
    def _encodings(self) -> list[str]:
        return convert_encodings(self.code("SpecificCharacterSet").split("\\"))

    def numbers(self, keyword: str) -> tuple[float, ...]:
        return self.numbers_at(tag_of(keyword))

    def number(self, keyword: str) -> float | None:
        return next(iter(self.numbers(keyword)), None)

    def numbers_at(self, tag: int, *, vr: str | None = None) -> tuple[float, ...]:
        """`vr` is a private element's true type, which implicit coding or a PACS may have dropped."""
        element = self.raw.get(tag)
        if not isinstance(element, RawDataElement) or not element.value:
            return ()
        vr = vr or dictionary_VR(tag) if element.VR in (None, "UN", "OB") else element.VR
        with suppress(ValueError, struct.error):
            if binary := BINARY_FORMATS.get(vr or ""):
                order = "<" if element.is_little_endian else ">"
                values = tuple(value for (value,) in struct.iter_unpack(order + binary, element.value))
            else:
                values = tuple(map(float, element.value.strip(b"\0 ").split(b"\\")))
            return values if all(map(isfinite, values)) else ()
        return ()

    def frames(self) -> Iterator["Elements"]:
        """Each frame of an enhanced image as if it were a classic one. A classic image is its own only frame."""
        if tag_of("PerFrameFunctionalGroupsSequence") not in self.raw:
            mapped = tag_of("RealWorldValueMappingSequence") in self.raw
            yield Elements({**self.raw, **_flattened(self._dataset())}) if mapped else self
            return
        dataset = self._dataset()
        shared = _flattened(next(iter(dataset.get("SharedFunctionalGroupsSequence") or ()), Dataset()))
        for groups in dataset.PerFrameFunctionalGroupsSequence:
            yield Elements({**self.raw, **shared, **_flattened(groups)})

    def _dataset(self) -> Dataset:
        return Dataset(dict(self.raw))  # type: ignore[arg-type]


def read_header(file: InputFile) -> Elements | None:
    """The header of a DICOM image, or None for another kind of file. A damaged one may raise anything."""
    for size in HEADER_BYTES:
        head = file.read(size)
        if head[128:PREAMBLE_BYTES] != b"DICM" and not head.startswith(BARE_STARTS):
            return None
        if len(head) < size:
            return _parse(head)
        with suppress(Exception):
            if elements := _parse(head):
                return elements
    return None


def _parse(content: bytes) -> Elements | None:
    """A file's elements, or None if the bytes end before its pixel data."""
    stream = BytesIO(content)
    stream.seek(PREAMBLE_BYTES if content[128:PREAMBLE_BYTES] == b"DICM" else 0)
    meta = data_element_generator(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    syntax = Elements({int(element.tag): element for element in meta}).code("TransferSyntaxUID")
    if syntax in (DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian):
        dataset = dcmread(BytesIO(content), force=True)
        return Elements({int(each.tag): each for each in dataset.elements()}) if "PixelData" in dataset else None
    implicit = not content[stream.tell() + 4 : stream.tell() + 6].isalpha()
    undefined = UNDEFINED_LENGTH if implicit else b"SQ\0\0" + UNDEFINED_LENGTH
    raw: dict[int, RawDataElement | DataElement] = {}
    for element in data_element_generator(stream, implicit, True):
        raw[int(element.tag)] = element
        at = stream.tell()
        while content.startswith(undefined, at + 4) and (end := _end_of_idle_sequence(content, at)):
            at = stream.seek(end)
        if content.startswith(PIXEL_GROUP, at):
            start = at + (8 if implicit else 12)
            length = content[start - 4 : start]
            plain = content.startswith(PIXEL_DATA, at) and length != UNDEFINED_LENGTH
            return Elements(raw, range(start, start + int.from_bytes(length, "little")) if plain else None)
    return None


def _end_of_idle_sequence(content: bytes, start: int) -> int | None:
    """Where a sequence of undefined length ends, if nothing in it is needed and no other such sequence is inside.

    pydicom builds a data set for every item of such a sequence, which takes longer than all the rest of a header.
    """
    end = content.find(SEQUENCE_END, start)
    flat = content.count(UNDEFINED_LENGTH, start, end) == 1 + content.count(ITEM_START + UNDEFINED_LENGTH, start, end)
    return end + len(SEQUENCE_END) if end > 0 and flat and not content.startswith(NEEDED_SEQUENCES, start) else None


def _flattened(groups: Dataset) -> dict[int, RawDataElement | DataElement]:
    items = (item for keyword in FUNCTIONAL_GROUPS for item in groups.get(keyword) or ())
    return {int(element.tag): element for item in items for element in item.elements()}
