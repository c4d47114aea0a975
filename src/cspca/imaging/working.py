"""The working grid, on which every model trains and predicts."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cspca.imaging.geometry import Floats, Geometry

SPACING = (1.0, 1.0, 3.0)
"""The paper's voxel size in millimetres, as (x, y, z)."""
FINE_SPACING = (0.5, 0.5, 3.0)
"""Scans are resampled straight to these two spacings, which a data set stores. Any other is made from this one."""
WIDTH_MM = 192.0
"""Across a slice: enough for a large gland 60 mm from the centre of the scan."""


class Tissue(IntEnum):
    """The classes of the network's softmax."""

    BACKGROUND = 0
    GLAND = 1
    LESION = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class WorkingExam:
    """An exam on its working grid, neither cropped nor normalised.

    Attributes:
        channels: (3, z, y, x), in the order of `Scan`. ADC is in 10⁻⁶ mm²/s. Zero means out of view, or no such scan.
        scales: For each channel, the power of two that restores the scan's own values, which float16 may not hold.
        grid: The working grid.
        native: The T2's own grid.
        voxel_hash: `Exam.voxel_hash`, by which a model knows the exams that it trained on.
    """

    channels: NDArray[np.float16]
    scales: tuple[float, ...]
    grid: Geometry
    native: Geometry
    voxel_hash: str | None = None

    def respaced(self, spacing: tuple[float, ...]) -> "WorkingExam":
        """The exam on the working grid of another spacing, interpolated linearly. It needs no SimpleITK."""
        if spacing == self.grid.spacing:
            return self
        grid = working_grid(self.native, spacing)
        channels = [interpolated(channel, self.grid, grid) for channel in self.channels]
        return replace(self, channels=np.stack(channels).astype(np.float16), grid=grid)


def interpolated(voxels: NDArray[Any], source: Geometry, target: Geometry) -> NDArray[np.float32]:
    """Voxels (z, y, x) of one working grid on another of the same exam, which has the same axes."""
    steps = np.divide(target.spacing, source.spacing)[::-1]
    first = source.to_indices(target.origin)
    return ndimage.affine_transform(
        voxels.astype(np.float32), np.diag(steps), first, output_shape=target.shape, order=1, mode="nearest"
    )


def shape_of(extent_mm: tuple[float, ...], spacing: tuple[float, ...]) -> tuple[int, ...]:
    """The array shape (z, y, x) that is nearest to an extent (x, y, z)."""
    return tuple(max(1, round(length / step)) for length, step in zip(extent_mm, spacing, strict=True))[::-1]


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


def working_grid(t2w: Geometry, spacing: tuple[float, ...] = SPACING) -> Geometry:
    """The grid that shares a T2's centre and tilt, and spans all its slices."""
    across = slice_axis(t2w)
    shape = shape_of((WIDTH_MM, WIDTH_MM, t2w.size[across] * t2w.spacing[across]), spacing)
    return Geometry.about(t2w.centre, size=shape[::-1], spacing=spacing, axes=_anatomical_axes(t2w))
