"""Coordinates and random fields on a grid. All randomness comes from torch's global generator."""

from functools import reduce

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from cspca.imaging.geometry import Geometry


def uniform(low: float = 0.0, high: float = 1.0) -> float:
    return low + (high - low) * float(torch.rand(()))


def coordinates(shape: tuple[int, ...], grid: Geometry, *, centre: ArrayLike) -> list[Tensor]:
    """The z, y and x of a block of a grid's voxels in mm from the index `centre`, shaped to broadcast."""
    z, y, x = (
        (torch.arange(count) - float(middle)) * step
        for count, middle, step in zip(shape, np.asarray(centre), grid.spacing[::-1], strict=True)
    )
    return [z[:, None, None], y[None, :, None], x[None, None, :]]


def smooth_noise(shape: tuple[int, ...], grid: Geometry, grain_mm: float | tuple[float, float, float]) -> Tensor:
    """A field (z, y, x) with a spread of about 1, whose features are about `grain_mm` across."""
    knots = np.minimum(2 + np.multiply(shape, grid.spacing[::-1]) // grain_mm, shape).astype(int).tolist()
    lattice = torch.randn(1, 1, knots[0], knots[1] * knots[2])
    slices = functional.interpolate(lattice, (shape[0], knots[1] * knots[2]), mode="bilinear")
    return resized(1.6 * slices.view(shape[0], *knots[1:]), shape[1:])


def resized(slices: Tensor, plane: tuple[int, ...]) -> Tensor:
    """Slices (z, y, x) over the same field of view with another count of pixels, interpolated linearly."""
    return functional.interpolate(slices[None], plane, mode="bilinear")[0]


def box_blurred(slices: Tensor, reach: int) -> Tensor:
    """Each pixel of (..., y, x) as the mean of those up to `reach` away along each axis. Edges repeat outwards."""
    height, width = slices.shape[-2:]
    window = range(2 * reach + 1)
    padded = functional.pad(slices.reshape(-1, height, width), [reach] * 4, mode="replicate")
    # On a CPU, adding shifted views is several times faster than avg_pool2d.
    rows = reduce(torch.add, (padded[:, first : first + height] for first in window))
    total = reduce(torch.add, (rows[:, :, first : first + width] for first in window))
    return (total / len(window) ** 2).view(slices.shape)


def regridded(grid: Geometry, pixel_mm: float) -> Geometry:
    """The grid of the same slices and field of view whose pixels are about `pixel_mm` wide."""
    extent = np.multiply(grid.size, grid.spacing)
    size = np.array([*np.maximum(np.rint(extent[:2] / pixel_mm), 1), grid.size[2]], dtype=int)
    spacing = extent / size
    origin = grid.origin + grid.axes @ (spacing - grid.spacing) / 2
    return Geometry(tuple(size.tolist()), tuple(spacing.tolist()), tuple(origin.tolist()), grid.direction)
