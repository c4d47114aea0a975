"""Voxel grids in patient space, and boxes and regions on them.

`Geometry` follows ITK: its tuples are (x, y, z), and patient space is LPS in millimetres. Arrays, and the boxes and
regions that index them, are (z, y, x).
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import SimpleITK as sitk

Mask = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Scalar = TypeVar("Scalar", bound=np.generic)


class Geometry(Struct, frozen=True):
    """A grid of voxels in patient space. `direction` is row-major, with one axis in each column."""

    size: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    direction: tuple[float, ...]

    @classmethod
    def of(cls, image: sitk.Image | sitk.ImageFileReader) -> Self:
        return cls(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection())

    @classmethod
    def about(cls, centre: Floats, *, size: tuple[int, ...], spacing: tuple[float, ...], axes: Floats) -> Self:
        """The grid whose middle is a point in patient space."""
        origin = centre - axes @ ((np.array(size) - 1) / 2 * spacing)
        return cls(size, spacing, tuple(origin.tolist()), tuple(axes.ravel().tolist()))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.size[::-1]

    @property
    def axes(self) -> Floats:
        """Unit vectors of the x, y and z axes, as columns."""
        return np.reshape(self.direction, (3, 3))

    @property
    def voxel_ml(self) -> float:
        return float(np.prod(self.spacing)) / 1000

    @property
    def centre(self) -> Floats:
        return self.to_patient((np.array(self.shape) - 1) / 2)

    def to_patient(self, indices: ArrayLike) -> Floats:
        """Array indices (..., 3) as points in patient space."""
        return (np.asarray(indices)[..., ::-1] * self.spacing) @ self.axes.T + self.origin

    def to_indices(self, points: ArrayLike) -> Floats:
        """Points (..., 3) in patient space as fractional array indices."""
        return ((np.asarray(points) - self.origin) @ np.linalg.inv(self.axes).T / self.spacing)[..., ::-1]

    def holds(self, points: ArrayLike) -> Mask:
        """Whether each of (..., 3) points in patient space lies in one of the grid's voxels."""
        indices = self.to_indices(points)
        return np.asarray(((indices >= -0.5) & (indices < np.array(self.shape) - 0.5)).all(axis=-1))

    def within(self, box: Box) -> Geometry:
        """The grid of a box's voxels."""
        return Geometry(box.shape[::-1], self.spacing, tuple(self.to_patient(box.start).tolist()), self.direction)

    def box_covering(self, other: Geometry) -> Box:
        """The smallest box on this grid that holds all of `other` that is in view. It may be empty."""
        corners = np.array(list(np.ndindex(2, 2, 2))) * other.shape - 0.5
        indices = self.to_indices(other.to_patient(corners))
        return Box.between(np.floor(indices.min(axis=0)), np.ceil(indices.max(axis=0)) + 1).clipped(self.shape)


@dataclass(frozen=True)
class Box:
    """A block of array indices. It may reach beyond its array."""

    start: tuple[int, ...]
    shape: tuple[int, ...]

    @classmethod
    def between(cls, start: ArrayLike, stop: ArrayLike) -> Self:
        first = np.asarray(start, dtype=int)
        return cls(tuple(first.tolist()), tuple(np.maximum(np.asarray(stop, dtype=int) - first, 0).tolist()))

    @classmethod
    def about(cls, centre: ArrayLike, shape: tuple[int, ...]) -> Self:
        start = np.floor(np.asarray(centre) - np.array(shape) / 2 + 0.75)
        return cls.between(start, start + shape)

    @classmethod
    def spanning(cls, boxes: Sequence[Box]) -> Self:
        return cls.between(np.min([box.start for box in boxes], axis=0), np.max([box.stop for box in boxes], axis=0))

    @classmethod
    def around(cls, mask: Mask) -> Self:
        """The bounding box of a mask's voxels. It is empty if there are none."""
        slices = np.flatnonzero(mask.any(axis=(1, 2)))
        if not slices.size:
            return cls((0, 0, 0), (0, 0, 0))
        shadow = np.logical_or.reduce(mask[slices[0] : slices[-1] + 1])
        spans = slices, np.flatnonzero(shadow.any(axis=1)), np.flatnonzero(shadow.any(axis=0))
        return cls.between([span[0] for span in spans], [span[-1] + 1 for span in spans])

    @property
    def stop(self) -> tuple[int, ...]:
        return tuple(start + length for start, length in zip(self.start, self.shape, strict=True))

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.start, self.stop))

    def grown(self, margin: ArrayLike) -> Box:
        return Box.between(np.subtract(self.start, margin), np.add(self.stop, margin))

    def shifted(self, offset: ArrayLike) -> Box:
        return Box.between(np.add(self.start, offset), np.add(self.stop, offset))

    def clipped(self, shape: tuple[int, ...]) -> Box:
        return Box.between(np.clip(self.start, 0, shape), np.clip(self.stop, 0, shape))

    def cut(self, array: NDArray[Scalar]) -> NDArray[Scalar]:
        """A copy of this box of an array's last three axes, with zeros where the box reaches beyond it."""
        block = np.zeros(array.shape[:-3] + self.shape, array.dtype)
        inside = self.clipped(array.shape[-3:])
        if all(inside.shape):
            leading = (slice(None),) * (array.ndim - 3)
            block[leading + inside.shifted(np.negative(self.start)).slices] = array[leading + inside.slices]
        return block


@dataclass(frozen=True, eq=False)
class Region:
    """A set of voxels, kept as the mask of their bounding box so that small things stay small on large grids."""

    box: Box
    mask: Mask

    @classmethod
    def of(cls, mask: Mask, start: ArrayLike = (0, 0, 0)) -> Self:
        """The voxels of a mask whose first voxel has the index `start`."""
        box = Box.around(mask)
        return cls(box.shifted(start), box.cut(mask))

    @property
    def voxels(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def centroid(self) -> Floats:
        """The mean array index."""
        return np.array([indices.mean() for indices in np.nonzero(self.mask)]) + self.box.start

    @property
    def widest_slice(self) -> int:
        return self.box.start[0] + int(self.mask.sum(axis=(1, 2)).argmax())

    def shifted(self, offset: ArrayLike) -> Region:
        return Region(self.box.shifted(offset), self.mask)

    def within(self, box: Box) -> Mask:
        """The region as a mask of the voxels in `box`."""
        return box.shifted(np.negative(self.box.start)).cut(self.mask)

    def dense(self, shape: tuple[int, ...]) -> Mask:
        """The region as a mask of the whole grid."""
        return self.within(Box((0, 0, 0), shape))


NOTHING = Region.of(np.zeros((0, 0, 0), dtype=bool))


def union(regions: Iterable[Region]) -> Region:
    parts = [region for region in regions if region.voxels]
    if not parts:
        return NOTHING
    box = Box.spanning([part.box for part in parts])
    mask = np.zeros(box.shape, dtype=bool)
    for part in parts:
        mask[part.box.shifted(np.negative(box.start)).slices] |= part.mask
    return Region(box, mask)
