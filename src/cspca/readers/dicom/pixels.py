"""Decoding a chosen stack into a volume. This is the only place where a native decoder runs."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import DataElement, Dataset, dcmread
from pydicom.filereader import read_dataset
from pydicom.pixels import get_decoder

from cspca.errors import InputError
from cspca.imaging.resampling import to_image
from cspca.readers.dicom.headers import PIXEL_TAGS
from cspca.readers.discovery.files import InputFile
from cspca.readers.scans import Volume
from cspca.readers.series.acquisition import Frame
from cspca.readers.series.scans import trace_image
from cspca.readers.series.stacks import Stack, capitalised


@dataclass(frozen=True)
class SeriesScan:
    """One stack as a scan."""

    stack: Stack
    path = None

    @property
    def label(self) -> str:
        return capitalised(self.stack.label)

    def stamp(self) -> str:
        return " ".join(file.stamp() + frame.instance_uid for file, frame in _by_file(self.stack.frames).items())

    def read(self) -> Volume:
        stack = self.stack
        with self._decoding():
            decoded = {file: self._decode(frame) for file, frame in _by_file(stack.frames).items()}
            images = [_distinct([_rescaled(each, decoded[each.file]) for each in frames]) for frames in stack.slices]
        notes = []
        if any(len(at_position) > 1 for at_position in images):
            if not stack.has_directions:
                raise InputError(
                    f"{self.label} has several different images at one position: export it with one for each."
                )
            notes.append(f"{self.label} has several images at each position, whose geometric mean was taken.")
        voxels = _filled(stack, [trace_image(at_position) for at_position in images])
        for place in stack.missing:
            notes.append(
                f"{self.label} lacks slice {place + 1} of {len(voxels)}, which was filled from its neighbours."
            )
        return Volume(self.label, to_image(voxels, stack.geometry), tuple(notes))

    def datasets(self) -> tuple[Dataset, ...]:
        with self._decoding():
            return tuple(map(self._whole_header, _by_file([frames[0] for frames in self.stack.slices]).values()))

    def _whole_header(self, frame: Frame) -> Dataset:
        dataset = dcmread(BytesIO(self._content(frame)), stop_before_pixels=True, force=True)
        dataset.buffer = None
        return dataset

    def _content(self, frame: Frame) -> bytes:
        """A frame's file, which a newer export may have replaced with another patient's."""
        content = frame.file.read()
        if frame.pixel_offset and frame.instance_uid.encode() not in content:
            raise InputError(f"{self.label} has a file that changed after the search: run this again.")
        return content

    def _decode(self, frame: Frame) -> NDArray[Any]:
        """The stored values of a frame's file, as (frames, rows, columns)."""
        content, syntax = self._content(frame), frame.pixel_options["transfer_syntax_uid"]
        try:
            decoder, element = get_decoder(syntax), _pixel_element(content, frame)
            options: dict[str, Any] = {**frame.pixel_options, "pixel_keyword": element.keyword}
            pixels, _ = decoder.as_array(element.value, **options)
        except (NotImplementedError, RuntimeError):
            raise InputError(
                f"{self.label} is compressed as {syntax.name}, and cannot be decoded: export it uncompressed."
            ) from None
        return pixels.reshape(-1, frame.acquisition.rows, frame.acquisition.columns)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        """Decoders fail in many ways, and their words can hold paths and names, so none are passed on."""
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except (MemoryError, InputError):
            raise
        except Exception:
            raise InputError(
                f"{self.label} has an image that is truncated, damaged or gone: export it again."
            ) from None


def _by_file(frames: list[Frame]) -> dict[InputFile, Frame]:
    """A frame of each file."""
    return {frame.file: frame for frame in frames}


def _pixel_element(content: bytes, frame: Frame) -> DataElement:
    """A file's pixel data. Starting there saves parsing the header again, which costs more than decoding does."""
    stream, syntax = BytesIO(content), frame.pixel_options["transfer_syntax_uid"]
    if frame.pixel_offset:
        stream.seek(frame.pixel_offset)
        dataset = read_dataset(stream, syntax.is_implicit_VR, syntax.is_little_endian)
    else:
        dataset = dcmread(stream)
    return next(dataset[tag] for tag in PIXEL_TAGS if tag in dataset)


def _rescaled(frame: Frame, decoded: NDArray[Any]) -> NDArray[Any]:
    """Each frame has its own slope and intercept."""
    if (frame.slope, frame.intercept) == (1, 0):
        return decoded[frame.index]
    return (decoded[frame.index] * frame.slope + frame.intercept).astype(np.float32)


def _distinct(images: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """Images without the copies that an export has given new UIDs."""
    return images if len(images) == 1 else list({image.tobytes(): image for image in images}.values())


def _filled(stack: Stack, slices: list[NDArray[Any]]) -> NDArray[Any]:
    """Slices in their true places. A missing one is the mean of its neighbours."""
    dtype = np.float32 if stack.missing else np.result_type(*{each.dtype for each in slices}).newbyteorder("=")
    voxels = np.empty(stack.geometry.shape, dtype)
    for place, pixels in zip(stack.places, slices, strict=True):
        voxels[place] = pixels
    for place in stack.missing:
        voxels[place] = (voxels[place - 1] + voxels[place + 1]) / 2
    return voxels
