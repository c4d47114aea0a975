"""Decoding the chosen stacks into volumes. This is the only place where a native decoder runs."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread
from pydicom.pixels import pixel_array

from cspca.errors import InputError
from cspca.imaging.resampling import resample, to_image
from cspca.readers.dicom.headers import Frame
from cspca.readers.dicom.stacks import Stack, capitalised
from cspca.readers.discovery.files import InputFile
from cspca.readers.scans import Volume

LARGEST_ADC = 4095
"""Where scanners clip their maps, in 10⁻⁶ mm²/s."""


@dataclass(frozen=True)
class SeriesScan:
    """One stack as a scan."""

    stack: Stack
    path = None

    @property
    def label(self) -> str:
        return self.stack.label

    def stamp(self) -> str:
        return " ".join(file.stamp() + frame.instance_uid for file, frame in self._instances().items())

    def read(self) -> Volume:
        stack, label = self.stack, capitalised(self.label)
        with _decoding(label):
            decoded = {file: _decode(frame) for file, frame in self._instances().items()}
            slices = [_combined([_rescaled(frame, decoded[frame.file]) for frame in frames]) for frames in stack.slices]
            kind = np.float32 if stack.missing else np.result_type(*{each.dtype for each in slices}).newbyteorder("=")
            voxels = np.empty(stack.geometry.shape, kind)
            for place, pixels in zip(stack.places, slices, strict=True):
                voxels[place] = pixels
        notes = []
        for place in stack.missing:
            voxels[place] = (voxels[place - 1] + voxels[place + 1]) / 2
            notes.append(f"{label} lacks slice {place + 1} of {len(voxels)}, which was filled from its neighbours.")
        if len(stack.frames) > len(stack.slices):
            notes.append(f"{label} has several images at each position, whose geometric mean was taken.")
        return Volume(label, to_image(voxels, stack.geometry), tuple(notes))

    def datasets(self) -> tuple[Dataset, ...]:
        with _decoding(capitalised(self.label)):
            return tuple(_header(file) for file in self._instances())

    def _instances(self) -> dict[InputFile, Frame]:
        """A frame of each file."""
        return {frame.file: frame for frame in self.stack.frames}


@dataclass(frozen=True)
class ComputedAdc:
    """An ADC map from stacks at rising b-values: the least-squares slope of -ln S against b, in 10⁻⁶ mm²/s."""

    stacks: tuple[Stack, ...]
    path = None

    @property
    def stack(self) -> Stack:
        return self.stacks[0]

    @property
    def b_values(self) -> list[int]:
        return [stack.acquisition.b_value or 0 for stack in self.stacks]

    @property
    def label(self) -> str:
        series = " and ".join(dict.fromkeys(stack.series for stack in self.stacks))
        return f"the ADC computed from b = {', '.join(map(str, self.b_values))} of {series}"

    def stamp(self) -> str:
        return " ".join(SeriesScan(stack).stamp() for stack in self.stacks)

    def read(self) -> Volume:
        volumes = [SeriesScan(stack).read() for stack in self.stacks]
        signals = np.stack([resample(volume.image, self.stack.geometry, nearest=True) for volume in volumes])
        measured = (signals > 0).all(axis=0)
        centred = np.subtract(self.b_values, np.mean(self.b_values))
        slope = np.tensordot(centred / (centred @ centred), np.log(np.where(measured, signals, 1)), axes=1)
        adc = to_image(np.clip(-1e6 * slope, 0, LARGEST_ADC).astype(np.float32), self.stack.geometry)
        notes = (*(note for volume in volumes for note in volume.notes), f"The ADC map is {self.label}.")
        return Volume(capitalised(self.label), adc, notes)

    def datasets(self) -> tuple[Dataset, ...]:
        return ()


@contextmanager
def _decoding(label: str) -> Iterator[None]:
    """Decoders fail in many ways, and their words can hold paths and names, so none are passed on."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except MemoryError:
        raise
    except Exception:
        raise InputError(
            f"{label} has an image that is truncated, damaged or in an unsupported compression: export it again."
        ) from None


def _header(file: InputFile) -> Dataset:
    dataset = dcmread(BytesIO(file.read()), stop_before_pixels=True, force=True)
    dataset.buffer = None
    return dataset


def _decode(frame: Frame) -> NDArray[Any]:
    """The stored values of a frame's file, as (frames, rows, columns)."""
    content, plain = frame.file.read(), frame.plain
    if plain:
        if frame.instance_uid.encode("latin-1") not in content:
            raise OSError("the file has been replaced since it was found")
        pixels = np.frombuffer(content, "<i2" if plain.signed else "<u2", len(plain.span) // 2, plain.span.start)
        pixels = pixels << plain.unused_bits >> plain.unused_bits
    else:
        pixels = pixel_array(dcmread(BytesIO(content), force=True))
    return pixels.reshape(-1, frame.acquisition.rows, frame.acquisition.columns)


def _rescaled(frame: Frame, decoded: NDArray[Any]) -> NDArray[Any]:
    """Each frame has its own slope and intercept."""
    if (frame.slope, frame.intercept) == (1, 0):
        return decoded[frame.index]
    return (decoded[frame.index] * frame.slope + frame.intercept).astype(np.float32)


def _combined(images: list[NDArray[Any]]) -> NDArray[Any]:
    """The geometric mean of diffusion directions is the trace-weighted image."""
    if len(images) == 1:
        return images[0]
    with np.errstate(divide="ignore"):
        return np.exp(np.log(np.maximum(images, 0), dtype=np.float32).mean(axis=0))
