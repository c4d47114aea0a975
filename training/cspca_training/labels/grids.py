"""Moving marked voxels between grids, without SimpleITK."""

import numpy as np
from numpy.typing import ArrayLike

from cspca.imaging.components import components
from cspca.imaging.geometry import NOTHING, Box, Floats, Geometry, Mask, Region, union
from cspca.imaging.working import interpolated

HALF = 0.499
"""A share of a voxel. It lies just under a half, so that rounding does not decide a tie."""


def voxel_centres(region: Region, grid: Geometry) -> Floats:
    """(voxels, 3) the centres of a region's voxels, in patient space."""
    return grid.to_patient(np.argwhere(region.mask) + region.box.start)


def nearest_voxels(points: ArrayLike, grid: Geometry) -> Region:
    """The voxels that hold these points (n, 3) of patient space, on the grid or off it."""
    indices = np.floor(grid.to_indices(points) + 0.5).astype(int)
    if not len(indices):
        return NOTHING
    box = Box.between(indices.min(axis=0), indices.max(axis=0) + 1)
    mask = np.zeros(box.shape, dtype=bool)
    mask[*(indices - box.start).T] = True
    return Region(box, mask)


def middle_voxel(points: Floats, grid: Geometry) -> Region:
    """The voxel that holds the most central of some points (n, 3)."""
    distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
    return nearest_voxels(points[[distances.argmin()]], grid)


def in_view(region: Region, grid: Geometry) -> Region:
    """The part of a region that lies on its grid."""
    box = region.box.clipped(grid.shape)
    return Region.of(region.within(box), box.start)


def unmarked_slices(region: Region, grid: Geometry) -> Mask:
    """(z,) the slices in which a region has no voxel."""
    return np.asarray(~region.dense(grid.shape).any(axis=(1, 2)))


def without(region: Region, other: Region) -> Region:
    """The voxels of a region that are not in another."""
    return Region.of(region.mask & ~other.within(region.box), region.box.start)


def respaced_region(region: Region, source: Geometry, target: Geometry) -> Region:
    """The voxels of one working grid that lie at least half inside a region of another, of the same exam."""
    padded = region.box.grown(1).clipped(source.shape)
    box = target.box_covering(source.within(padded))
    if not region.voxels or not all(box.shape):
        return NOTHING
    share = interpolated(region.within(padded), source.within(padded), target.within(box))
    return Region.of(share > HALF, box.start)


def respaced_lesions(lesions: Region, source: Geometry, target: Geometry) -> Region:
    """Whole lesions on another working grid. One that would vanish keeps a voxel."""
    parts = []
    for lesion in components(lesions):
        part = respaced_region(lesion, source, target)
        parts.append(part if part.voxels else middle_voxel(voxel_centres(lesion, source), target))
    return in_view(union(parts), target)


def respaced_scribbles(scribbles: Region, source: Geometry, target: Geometry) -> Region:
    """Scribbles on another working grid. However thin a stroke is, each voxel marks the one that it falls in."""
    traced = nearest_voxels(voxel_centres(scribbles, source), target)
    return in_view(union([respaced_region(scribbles, source, target), traced]), target)


def respaced_slices(chosen: Mask, source: Geometry, target: Geometry) -> Mask:
    """(z,) the slices of another working grid that lie mostly in the chosen ones."""
    column = target.within(Box((0, 0, 0), (target.shape[0], 1, 1)))
    return interpolated(chosen[:, None, None], source, column).ravel() > 1 - HALF
