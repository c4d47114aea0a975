"""The working grid, on which every model trains and predicts."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from cspca.geometry import Floats, Geometry

SPACING = (1.0, 1.0, 3.0)
"""The paper's voxel size in millimetres, as (x, y, z)."""
WIDTH = 192
"""Voxels across a slice: enough for a large gland 60 mm from the centre of the scan."""


class Channel(IntEnum):
    T2W = 0
    ADC = 1
    HBV = 2


class Tissue(IntEnum):
    """The classes of the network's softmax."""

    BACKGROUND = 0
    GLAND = 1
    LESION = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class WorkingExam:
    """An exam on its working grid, neither cropped nor normalised.

    Attributes:
        channels: (3, z, y, x), indexed by `Channel`. ADC is in 10⁻⁶ mm²/s. Zero means out of view, or no such scan.
        scales: For each channel, the power of two that restores the scan's own values, which float16 may not hold.
        grid: The working grid.
        native: The T2's own grid.
    """

    channels: NDArray[np.float16]
    scales: tuple[float, ...]
    grid: Geometry
    native: Geometry


def slice_axis(scan: Geometry) -> int:
    """Which of a scan's x, y and z axes runs across slices: the coarse one, or else the one nearest to head-foot."""
    spacing = np.array(scan.spacing)
    return int(spacing.argmax() if spacing.max() > 1.5 * np.median(spacing) else np.abs(scan.axes[2]).argmax())


def _anatomical_axes(scan: Geometry) -> Floats:
    """A scan's axes as columns, reordered and signed to point left, back and up however the scan was stored."""
    across = slice_axis(scan)
    in_plane = sorted({0, 1, 2} - {across}, key=lambda axis: -abs(scan.axes[0, axis]))
    axes = scan.axes[:, [*in_plane, across]]
    return axes * np.where(np.diag(axes) < 0, -1, 1)


def working_grid(t2w: Geometry) -> Geometry:
    """The grid that shares a T2's centre and tilt, and spans all its slices."""
    across = slice_axis(t2w)
    size = (WIDTH, WIDTH, max(1, round(t2w.size[across] * t2w.spacing[across] / SPACING[2])))
    return Geometry.about(t2w.centre, size=size, spacing=SPACING, axes=_anatomical_axes(t2w))
