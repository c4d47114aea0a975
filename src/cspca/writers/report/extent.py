"""A set of voxels in a form that JSON can hold and that needs no scan to be understood."""

import math
from typing import Self

import numpy as np
from msgspec import Struct

from cspca.imaging.geometry import Box, Floats, Geometry, Mask, Region
from cspca.imaging.resampling import resample_region


class Extent(Struct, frozen=True):
    """The voxels of something, on a small grid of their own in patient space.

    Attributes:
        bits: One for each voxel of `grid`, with x running fastest and the highest bit of a byte first.
    """

    grid: Geometry
    bits: bytes

    def __post_init__(self) -> None:
        grid = self.grid
        if tuple(map(len, (grid.size, grid.spacing, grid.origin, grid.direction))) != (3, 3, 3, 9):
            raise ValueError("a grid must have three dimensions")
        if min(*grid.size, *grid.spacing) <= 0 or abs(np.linalg.det(grid.axes)) < 0.5:
            raise ValueError("a grid must have a volume")
        if len(self.bits) != math.ceil(math.prod(grid.size) / 8) or not any(self.bits):
            raise ValueError("the bits must fill their grid, and mark a voxel")

    @classmethod
    def of(cls, region: Region, geometry: Geometry) -> Self:
        """The extent of a region that is not empty."""
        return cls(geometry.within(region.box), np.packbits(region.mask).tobytes())

    @property
    def mask(self) -> Mask:
        bits = np.unpackbits(np.frombuffer(self.bits, np.uint8), count=math.prod(self.grid.size))
        return bits.reshape(self.grid.shape).astype(bool)

    def points(self) -> Floats:
        """The centres (n, 3) of its voxels in patient space."""
        return self.grid.to_patient(np.argwhere(self.mask))

    def on(self, target: Geometry) -> Region:
        """The voxels of another grid that lie at least half inside it."""
        padded = Box((0, 0, 0), self.grid.shape).grown(1)
        return resample_region(Region.of(self.mask, (1, 1, 1)), self.grid.within(padded), target)

    def holds(self, points: Floats) -> Mask:
        """Whether each of (n, 3) points in patient space lies in one of its voxels."""
        held = self.grid.holds(points)
        indices = np.floor(self.grid.to_indices(points[held]) + 0.5).astype(int)
        held[held] = self.mask[tuple(indices.T)]
        return held
