"""Moving voxels between grids, always through patient space."""

from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from cspca.imaging.geometry import NOTHING, Geometry, Region
from cspca.system.hardware import allowed_cores

_THREADS = allowed_cores()


def to_image(voxels: NDArray[Any], geometry: Geometry) -> sitk.Image:
    """An image with this geometry and no other header fields. Masks become 8-bit."""
    image = sitk.GetImageFromArray(voxels.view(np.uint8) if voxels.dtype == bool else voxels, isVector=False)
    image.SetSpacing(geometry.spacing)
    image.SetOrigin(geometry.origin)
    image.SetDirection(geometry.direction)
    return image


def resample(image: sitk.Image, grid: Geometry, *, nearest: bool = False) -> NDArray[np.float32]:
    """An image's values on another grid, interpolated linearly by default, and zero where it has none."""
    resampler = sitk.ResampleImageFilter()
    resampler.SetSize(grid.size)
    resampler.SetOutputOrigin(grid.origin)
    resampler.SetOutputSpacing(grid.spacing)
    resampler.SetOutputDirection(grid.direction)
    resampler.SetInterpolator(sitk.sitkNearestNeighbor if nearest else sitk.sitkLinear)
    resampler.SetOutputPixelType(sitk.sitkFloat32)
    resampler.SetNumberOfThreads(min(resampler.GetNumberOfThreads(), _THREADS))
    return sitk.GetArrayFromImage(resampler.Execute(image))


def resample_region(region: Region, source: Geometry, target: Geometry) -> Region:
    """The voxels of `target` that lie at least half inside a region of `source`. Only its bounding box is visited."""
    padded = region.box.grown(1).clipped(source.shape)
    box = target.box_covering(source.within(padded))
    if not region.voxels or not all(box.shape):
        return NOTHING
    share = resample(to_image(region.within(padded), source.within(padded)), target.within(box))
    return Region.of(share > 0.499, box.start)
