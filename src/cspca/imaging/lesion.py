"""A lesion candidate, with what a prostate report says of one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from cspca.imaging.geometry import Floats, Geometry, Region
from cspca.imaging.sectors import Level, Sector, Side, Zone
from cspca.imaging.working import slice_axis

MOST_PAIRED_POINTS = 400
"""Of more points than this, only the corners of their convex hull are compared."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Lesion:
    """One lesion candidate.

    Attributes:
        score: From 0 to 1; its value in the detection map.
        suspicious: Whether the score reaches the threshold. Without a threshold, every candidate is suspicious.
        disagreement: The standard deviation of the networks' score over the folds.
        mean_adc: In 10⁻⁶ mm²/s. This and `lowest_adc` are 0 if it lies where the scanner blanked the map.
        lowest_adc: The mean ADC of its darkest quarter, where a reader would measure it.
        zone: None if the model does not know the zones. Then `sector` is None too.
        region: Its voxels, on `geometry`.
        geometry: The T2's grid.
    """

    score: float
    suspicious: bool
    disagreement: float
    mean_adc: float
    lowest_adc: float
    side: Side
    level: Level
    zone: Zone | None
    sector: Sector | None
    region: Region
    geometry: Geometry

    @property
    def volume_ml(self) -> float:
        return self.region.voxels * self.geometry.voxel_ml

    @property
    def position_mm(self) -> tuple[float, ...]:
        """The centroid in patient space (LPS)."""
        return tuple(self.geometry.to_patient(self.region.centroid).tolist())

    @cached_property
    def longest_diameter_mm(self) -> float:
        """The greatest distance, in any direction, between the centres of two of its voxels."""
        surface = self.region.mask & ~ndimage.binary_erosion(self.region.mask)
        return _greatest_distance(self.geometry.to_patient(np.argwhere(surface)))

    @cached_property
    def axial_diameter_mm(self) -> float:
        """The longest diameter within one slice, which is the size that PI-RADS goes by."""
        return axial_diameter_mm(self.region, self.geometry)

    def __repr__(self) -> str:
        place = " ".join(filter(None, (self.side, self.level, self.sector)))
        return f"Lesion(score={self.score:.2f}, suspicious={self.suspicious}, {place}, {self.axial_diameter_mm:.0f} mm)"


def axial_diameter_mm(region: Region, geometry: Geometry) -> float:
    """A region's longest diameter within one slice of a scan, from edge to edge."""
    across = slice_axis(geometry)
    pixel_mm = np.delete(geometry.spacing, across)[::-1]
    slices = np.moveaxis(region.mask, 2 - across, 0)
    outlines = (np.argwhere(mask & ~ndimage.binary_erosion(mask)) * pixel_mm for mask in slices)
    return max(map(_greatest_distance, outlines)) + float(pixel_mm.mean())


def _greatest_distance(points: Floats) -> float:
    from scipy.spatial import ConvexHull, distance  # a Grand Challenge job does not wait for this import

    if len(points) > MOST_PAIRED_POINTS:
        points = points[ConvexHull(points, qhull_options="QJ").vertices]
    return float(distance.pdist(points).max(initial=0.0))
