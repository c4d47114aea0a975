"""Moving voxels between grids, always through patient space."""

from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from cspca.geometry import Geometry, Region


def to_image(voxels: NDArray[Any], geometry: Geometry) -> sitk.Image:
    """An image with this geometry and no other header fields. Masks become 8-bit."""
    image = sitk.GetImageFromArray(voxels.view(np.uint8) if voxels.dtype == bool else voxels, isVector=False)
    image.SetSpacing(geometry.spacing)
    image.SetOrigin(geometry.origin)
    image.SetDirection(geometry.direction)
    return image


def resample(image: sitk.Image, grid: Geometry, *, nearest: bool = False) -> NDArray[np.float32]:
    """An image's values on another grid, interpolated linearly by default, and zero where it has none."""
    resampled = sitk.Resample(
        image,
        size=grid.size,
        outputOrigin=grid.origin,
        outputSpacing=grid.spacing,
        outputDirection=grid.direction,
        interpolator=sitk.sitkNearestNeighbor if nearest else sitk.sitkLinear,
        outputPixelType=sitk.sitkFloat32,
    )
    return sitk.GetArrayFromImage(resampled)


def resample_region(region: Region, source: Geometry, target: Geometry) -> Region:
    """The voxels of `target` that lie at least half inside a region of `source`. Only its bounding box is visited."""
    padded = region.box.grown(1).clipped(source.shape)
    box = target.box_covering(source.within(padded))
    if not region.voxels or not all(box.shape):
        return Region.of(np.zeros((0, 0, 0), dtype=bool))
    share = resample(to_image(region.within(padded), source.within(padded)), target.within(box))
    return Region.of(share > 0.499, box.start)
