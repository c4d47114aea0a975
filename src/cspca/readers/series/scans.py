"""Scans that are made of other stored scans."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from cspca.errors import InputError
from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import resample, to_image
from cspca.readers.cases import StoredScan
from cspca.readers.scans import Volume
from cspca.readers.series.stacks import capitalised

if TYPE_CHECKING:
    from pydicom import Dataset

LARGEST_ADC = 4095
"""Where scanners clip their maps, in 10⁻⁶ mm²/s."""


@dataclass(frozen=True)
class ComputedAdc:
    """An ADC map from scans at rising b-values: the least-squares slope of -ln S against b, in 10⁻⁶ mm²/s."""

    label: str
    scans: tuple[StoredScan, ...]
    b_values: tuple[int, ...]
    path = None

    def stamp(self) -> str:
        return " ".join(scan.stamp() for scan in self.scans)

    def read(self) -> Volume:
        volumes = [scan.read() for scan in self.scans]
        grid = Geometry.of(volumes[0].image)
        signals = np.stack([resample(volume.image, grid, nearest=True) for volume in volumes])
        measured = (signals > 0).all(axis=0)
        centred = np.subtract(self.b_values, np.mean(self.b_values))
        slope = np.tensordot(centred / (centred @ centred), np.log(np.where(measured, signals, 1)), axes=1)
        adc = np.clip(-1e6 * slope, 0, LARGEST_ADC).astype(np.float32)
        notes = [note for volume in volumes for note in volume.notes]
        notes.append(f"{capitalised(self.label)} stands in for an ADC map.")
        return Volume(capitalised(self.label), to_image(adc, grid), tuple(notes))

    def datasets(self) -> tuple[()]:
        return ()


@dataclass(frozen=True)
class Copies:
    """A series that was exported more than once under new UIDs. `refusal` is raised if their pixels differ."""

    scans: tuple[StoredScan, ...]
    refusal: str
    path = None

    def stamp(self) -> str:
        return " ".join(scan.stamp() for scan in self.scans)

    def read(self) -> Volume:
        first, *others = (scan.read() for scan in self.scans)
        if any(sitk.Hash(other.image) != sitk.Hash(first.image) for other in others):
            raise InputError(self.refusal)
        return first

    def datasets(self) -> tuple["Dataset", ...]:
        return self.scans[0].datasets()


def trace_image(directions: Sequence[NDArray[np.number]]) -> NDArray[np.number]:
    """The geometric mean of the diffusion directions at one b-value."""
    if len(directions) == 1:
        return directions[0]
    with np.errstate(divide="ignore"):
        return np.asarray(np.exp(np.log(np.maximum(directions, 0), dtype=np.float32).mean(axis=0)))
