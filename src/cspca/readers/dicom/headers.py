"""The few elements of a DICOM header that matter. A missing or malformed value reads as empty."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from io import BytesIO
from math import isfinite
from typing import Any

from pydicom import Dataset, FileDataset
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag
from pydicom.values import convert_string, convert_value

from cspca.readers.discovery.files import InputFile
from cspca.readers.limits import LARGEST_MEMBER_BYTES

HEADER_BYTES = (2**17, 2**23, LARGEST_MEMBER_BYTES)
"""How much of a file is read in turn, until its header fits."""
PREAMBLE_BYTES = 128
BARE_STARTS = (b"\x02\0\0\0", b"\x02\0\x01\0", b"\x08\0")
"""How a file that has no preamble begins."""
PIXEL_TAGS = frozenset({0x7FE00008, 0x7FE00009, 0x7FE00010})
"""Pixel data as floats, doubles and integers."""
PLAIN_TEXT = ("CS", "DS", "IS", "UI")
"""Types that are taken as text, since pydicom's checked classes for them are slow to make."""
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
SEQUENCES = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence", "RealWorldValueMappingSequence")

tag_of = cache(Tag)


@dataclass(frozen=True)
class Header:
    """One frame's elements: those of the first of `datasets` that has them."""

    datasets: tuple[Dataset, ...]

    @cached_property
    def tags(self) -> set[int]:
        return {int(tag) for dataset in self.datasets for tag in dataset.keys()}  # noqa: SIM118

    def texts(self, key: str | int, *, vr: str | None = None) -> list[str]:
        """An element's values. `vr` is a private element's true type, which an archive may have dropped."""
        with suppress(ValueError, TypeError, OverflowError):
            value = self._value(tag_of(key), vr)
            values = value if isinstance(value, MultiValue | list) else [value]
            return [str(each).strip("\0 ") for each in values if each is not None]
        return []

    def text(self, key: str | int) -> str:
        return "\\".join(self.texts(key))

    def codes(self, *keywords: str) -> frozenset[str]:
        """The values of several elements, in upper case."""
        return frozenset(text.upper() for keyword in keywords for text in self.texts(keyword) if text)

    def numbers(self, key: str | int, *, vr: str | None = None) -> tuple[float, ...]:
        with suppress(ValueError):
            values = tuple(map(float, self.texts(key, vr=vr)))
            return values if all(map(isfinite, values)) else ()
        return ()

    def number(self, keyword: str) -> float | None:
        return next(iter(self.numbers(keyword)), None)

    def frames(self) -> Iterator["Header"]:
        """Each frame of an enhanced image as if it were a classic one. A classic image is its own only frame."""
        per_frame = self._items("PerFrameFunctionalGroupsSequence")
        if not per_frame:
            yield Header((*self._items("RealWorldValueMappingSequence")[:1], *self.datasets))
        shared = _group_items(self._items("SharedFunctionalGroupsSequence"))
        for groups in per_frame:
            yield Header((*_group_items([groups]), *shared, *self.datasets))

    def _items(self, keyword: str) -> list[Dataset]:
        return list(self._value(tag_of(keyword), None) or ())

    def _value(self, tag: BaseTag, vr: str | None) -> Any:
        for dataset in self.datasets:
            element = dataset.get_item(tag)
            if isinstance(element, RawDataElement):
                vr = vr if element.VR in (None, "UN", "OB") else element.VR
                if vr in PLAIN_TEXT:
                    return convert_string(element.value or b"", element.is_little_endian)
                if vr and tag.is_private and not tag.is_private_creator:
                    return convert_value(vr, element)
            if element is not None:
                return dataset[tag].value
        return None


@dataclass(frozen=True)
class Parsed:
    """A file's wanted elements, still undecoded, and where its pixel data element starts, unless it is deflated."""

    dataset: FileDataset
    pixel_offset: int | None


def read_header(file: InputFile, tags: list[int]) -> Parsed | None:
    """These elements of a DICOM image, or None for another kind of file. A damaged one may raise anything."""
    for size in HEADER_BYTES:
        head = file.read(size)
        if not head.startswith(b"DICM", PREAMBLE_BYTES) and not head.startswith(BARE_STARTS):
            return None
        if len(head) < size:
            return _up_to_pixels(head, tags)
        with suppress(Exception):
            parsed = _up_to_pixels(head, tags)
            if parsed:
                return parsed
    return None


def _up_to_pixels(content: bytes, tags: list[int]) -> Parsed | None:
    """The elements before the pixel data, or None if the bytes end first."""
    reached = False

    def at_pixels(tag: BaseTag, vr: str | None, length: int) -> bool:
        nonlocal reached
        reached = tag in PIXEL_TAGS
        return reached

    stream = BytesIO(content)
    dataset = read_partial(stream, stop_when=at_pixels, force=True, specific_tags=tags)
    offset = stream.tell()
    return Parsed(dataset, offset if offset < len(content) else None) if reached else None


def _group_items(groups: list[Dataset]) -> list[Dataset]:
    return [item for each in groups for keyword in FUNCTIONAL_GROUPS for item in each.get(keyword) or ()]
