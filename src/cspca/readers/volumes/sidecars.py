"""A converted volume as stacks, by its header and the `.json` and `.bval` files that dcm2niix puts beside it."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from cspca.errors import InputError
from cspca.imaging.geometry import Geometry
from cspca.imaging.working import slice_axis
from cspca.readers.discovery.files import READ_ERRORS, InputFile
from cspca.readers.series.acquisition import Acquisition, Frame
from cspca.readers.series.kinds import Kind, kinds_of
from cspca.readers.series.stacks import Stack
from cspca.readers.volumes.images import volume_stem
from cspca.readers.volumes.naming import printable
from cspca.readers.volumes.stored import VolumeFile

TELLING_FIELDS = ("ImageType", "SeriesDescription", "ProtocolName", "EchoTime")
"""A JSON file with none of these is no sidecar."""
B_VALUE_STEP = 50
B_VALUE_JITTER = 15
"""Scanners report b-values that differ by direction, such as 995 and 1005."""
ANY_GRID = Geometry((1, 1, 1), (1, 1, 1), (0, 0, 0), (1, 0, 0, 0, 1, 0, 0, 0, 1))


@dataclass(frozen=True)
class Converted:
    """A volume with its sidecar's fields.

    Attributes:
        named_as: The codes of an image type that its name stands for, as a BIDS suffix does.
    """

    file: InputFile
    fields: Mapping[str, object]
    named_as: frozenset[str] = frozenset()

    @classmethod
    def of(cls, file: InputFile) -> "Converted":
        """A volume with its sidecar, or with no fields if it has none that can be read."""
        sidecar = companion(file, ".json")
        try:
            fields = sidecar.read_json() if sidecar.exists() else {}
        except InputError:
            fields = {}
        return cls(file, fields if any(name in fields for name in TELLING_FIELDS) else {})

    def text(self, name: str) -> str:
        value = self.fields.get(name)
        return printable(" ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value))

    def stacks(self) -> list[Stack]:
        """One stack for each b-value, or one of all its volumes where it has no b-values."""
        geometry, count = VolumeFile(self.file).layout()
        b_values = _read_b_values(self.file, count)
        if not b_values:
            return [self._stack(geometry, list(range(count)), None)]
        return [
            self._stack(geometry, [index for index, each in enumerate(b_values) if each == b_value], b_value)
            for b_value in sorted(set(b_values))
        ]

    def outline(self) -> tuple[Acquisition, Kind]:
        """What it is by its sidecar and name alone, for which the volume need not be readable."""
        stack = self._stack(ANY_GRID, [0], None)
        kind = kinds_of([stack])[stack]
        has_b_values = companion(self.file, ".bval").exists()
        return stack.acquisition, Kind.DIFFUSION if has_b_values and kind is not Kind.ADC else kind

    def _stack(self, geometry: Geometry, volumes: list[int], b_value: int | None) -> Stack:
        across = slice_axis(geometry)
        along, down = (axis for axis in range(3) if axis != across)
        acquisition = replace(
            self._acquisition(),
            b_value=b_value,
            columns=geometry.size[along],
            rows=geometry.size[down],
            pixel_spacing=(geometry.spacing[along], geometry.spacing[down]),
            orientation=tuple(geometry.axes[:, [along, down]].T.ravel().tolist()),
        )
        step = geometry.axes[:, across] * geometry.spacing[across]
        positions = geometry.origin + np.outer(range(geometry.size[across]), step)
        depths = positions @ np.cross(geometry.axes[:, along], geometry.axes[:, down])
        frames = [Frame(acquisition=acquisition, file=self.file, index=index, position=()) for index in volumes]
        ordered = map(tuple, positions[depths.argsort()].tolist())
        return Stack(tuple(tuple(replace(frame, position=position) for frame in frames) for position in ordered))

    def _acquisition(self) -> Acquisition:
        """All but the grid and the b-value. A sidecar's times are in seconds."""
        image_type = self.fields.get("ImageType")
        codes = map(str, image_type) if isinstance(image_type, list) else self.text("ImageType").split("\\")
        technique = f"{self.text('ScanningSequence')} {self.text('ScanOptions')}".upper()
        number, echo, repetition = map(self._number, ("SeriesNumber", "EchoTime", "RepetitionTime"))
        return Acquisition(
            series_uid=str(self.file.location),
            series_number=None if number is None else int(number),
            file_name=printable(self.file.location.name),
            description=self.text("SeriesDescription") or self.text("ProtocolName"),
            sequence_name=self.text("SequenceName"),
            image_type=frozenset(map(str.upper, codes)) | self.named_as,
            technique=frozenset(re.findall(r"[A-Z0-9]+(?:_GEMS)?", technique)),
            body_part=(self.text("BodyPartExamined") or self.text("BodyPart")).upper(),
            sex=self.text("PatientSex"),
            echo_time=echo and 1000 * echo,
            repetition_time=repetition and 1000 * repetition,
            columns=0,
            rows=0,
            pixel_spacing=(),
            orientation=(),
        )

    def _number(self, name: str) -> float | None:
        try:
            number = float(self.text(name))
        except ValueError:
            return None
        return number if math.isfinite(number) else None


def stored_stack(stack: Stack) -> VolumeFile:
    """What reads a converted volume's stack. With no b-values it is the whole file, which must be one volume."""
    frames = stack.slices[0]
    has_b_value = stack.acquisition.b_value is not None
    return VolumeFile(frames[0].file, tuple(frame.index for frame in frames) if has_b_value else ())


def companion(volume: InputFile, suffix: str) -> InputFile:
    """The file that has a volume's name and another suffix."""
    return volume.beside(f"{volume_stem(volume.location.name)}{suffix}")


def _read_b_values(volume: InputFile, count: int) -> list[int]:
    file = companion(volume, ".bval")
    if not file.exists():
        return []
    name = printable(file.location.name)
    try:
        b_values = [round(float(word)) for word in file.read().replace(b",", b" ").split()]
    except (*READ_ERRORS, ValueError, OverflowError) as cause:
        raise InputError(f"{name} cannot be read as a list of numbers: convert the series again.") from cause
    if len(b_values) != count:
        raise InputError(f"{name} lists {len(b_values)} b-values for {count} volumes: convert the series again.")
    return list(map(_nominal, b_values))


def _nominal(b_value: int) -> int:
    nearest = B_VALUE_STEP * round(b_value / B_VALUE_STEP)
    return nearest if abs(nearest - b_value) <= B_VALUE_JITTER else b_value
