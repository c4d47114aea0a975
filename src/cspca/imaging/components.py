"""Connected components, with the 26-connectivity that PI-CAI scores by."""

import numpy as np
from scipy import ndimage

from cspca.imaging.geometry import Region

TOUCHING = np.ones((3, 3, 3), dtype=bool)


def components(region: Region) -> list[Region]:
    """The region's connected parts, largest first."""
    if not region.voxels:
        return []
    labels, _ = ndimage.label(region.mask, TOUCHING)
    parts = [
        Region.of(labels[slices] == number, np.add(region.box.start, [span.start for span in slices]))
        for number, slices in enumerate(ndimage.find_objects(labels), start=1)
    ]
    return sorted(parts, key=lambda part: -part.voxels)


def largest_component(region: Region) -> Region:
    """The largest connected part, or the region itself if it is empty."""
    return next(iter(components(region)), region)


def with_neighbours(region: Region) -> Region:
    """The region and every voxel that touches it."""
    box = region.box.grown(1)
    return Region(box, ndimage.maximum_filter(region.within(box), size=3))
