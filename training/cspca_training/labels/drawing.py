"""Marked voxels on the grid of their own file, and how they move to another."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cspca.errors import InputError
from cspca.imaging.components import components
from cspca.imaging.geometry import Floats, Geometry, Region, union
from cspca.imaging.resampling import resample_region
from cspca_training.labels.grids import middle_voxel, nearest_voxels, voxel_centres

SAME_GRID_MM = 0.5
"""Grids of one size whose corners agree this well are one grid, with headers that were rounded differently."""


@dataclass(frozen=True, eq=False)
class Drawing:
    """Marked voxels, and the grid that they were marked on."""

    region: Region
    geometry: Geometry

    @property
    def points(self) -> Floats:
        """(voxels, 3) the centres of the marked voxels, in patient space."""
        return voxel_centres(self.region, self.geometry)

    def parts(self) -> list["Drawing"]:
        return [Drawing(part, self.geometry) for part in components(self.region)]

    def moved(self, shift_mm: tuple[float, ...]) -> "Drawing":
        origin = np.add(self.geometry.origin, shift_mm)
        return Drawing(self.region, replace(self.geometry, origin=tuple(origin.tolist())))

    def resampled(self, grid: Geometry) -> Region:
        """The voxels of `grid` that lie at least half inside the drawing. Thin parts vanish."""
        return self.region if grid == self.geometry else resample_region(self.region, self.geometry, grid)

    def on(self, grid: Geometry) -> Region:
        """Lesions on another grid. One that is too small or out of view keeps one voxel, which may lie off the grid."""
        regions = []
        for part in self.parts():
            region = part.resampled(grid)
            regions.append(region if region.voxels else middle_voxel(part.points, grid))
        return union(regions)

    def traced(self, grid: Geometry) -> Region:
        """Scribbles on another grid. However thin a stroke is, each of its voxels marks the one that it falls in."""
        return union([self.resampled(grid), nearest_voxels(self.points, grid)])


@dataclass(frozen=True)
class ScanGrids:
    """Where an exam's scans lay when they were drawn on, and how far its diffusion scans have been moved since."""

    t2w: Geometry
    diffusion: tuple[Geometry, ...] = ()
    shift_mm: tuple[float, ...] | None = None

    def aligned(self, drawing: Drawing, *, on_diffusion: bool = False) -> Drawing:
        """A drawing, moved with the diffusion scans if it was made on one of them, as its grid may show."""
        if not same_grid(drawing.geometry, self.t2w):
            on_diffusion |= any(same_grid(drawing.geometry, grid) for grid in self.diffusion)
        return drawing.moved(self.shift_mm) if on_diffusion and self.shift_mm else drawing


def same_grid(first: Geometry, second: Geometry) -> bool:
    corners = np.array(list(np.ndindex(2, 2, 2))) * first.shape
    apart = np.linalg.norm(first.to_patient(corners) - second.to_patient(corners), axis=1)
    return first.size == second.size and bool(apart.max() <= SAME_GRID_MM)


def is_bare(grid: Geometry) -> bool:
    """Whether a grid is the one that ITK or nibabel gives to an array that is saved with no header."""
    return grid.spacing == (1, 1, 1) and grid.origin == (0, 0, 0) and np.array_equal(np.abs(grid.axes), np.eye(3))


def located(grid: Geometry, scan: Geometry | None, path: Path) -> Geometry:
    """The grid of a file: the scan's if the two agree, or if the file is a bare array of its shape; else its own."""
    if scan and same_grid(grid, scan):
        return scan
    if scan is None or not is_bare(grid):
        return grid
    if grid.size != scan.size:
        raise InputError(
            f"{path} has no geometry, and its shape {grid.shape} is not the scan's {scan.shape}: "
            "save it with the header of its T2."
        )
    return scan
