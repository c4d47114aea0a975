"""From an exam's own grids to the working grid."""

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from cspca.imaging.exam import Exam
from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import resample, to_image
from cspca.imaging.scans import Scan
from cspca.imaging.working import FINE_SPACING, SPACING, WorkingExam, slice_axis, working_grid

HOT_FACTOR = 4
"""A voxel is hot if it exceeds this multiple of the scan's 99.9th percentile."""
MOST_REPAIRS = 100_000
"""More bad voxels than this are a masked background, not a fault, and become zero."""
LARGEST_ADC = 10_000
STORED_BITS = 12
"""T2 and high-b values are scaled to under 2 to this power, well within the range of float16."""


def to_working_grid(exam: Exam, spacing: tuple[float, ...] = SPACING) -> WorkingExam:
    """Resample each scan in patient space. A spacing that data sets do not store is made from the fine one."""
    if spacing not in (SPACING, FINE_SPACING):
        return to_working_grid(exam, FINE_SPACING).respaced(spacing)
    native = Geometry.of(exam.t2w)
    grid = working_grid(native, spacing)
    channels = np.zeros((len(Scan), *grid.shape), dtype=np.float16)
    scales = [1.0] * len(Scan)
    for scan, image in exam.scans.items():
        voxels = resampled_scan(image, grid)
        if scan is Scan.ADC:
            channels[scan.channel] = np.minimum(voxels * exam.adc_factor, LARGEST_ADC)
        else:
            scales[scan.channel] = 2.0 ** (int(np.frexp(voxels.max())[1]) - STORED_BITS)
            channels[scan.channel] = voxels / scales[scan.channel]
    return WorkingExam(channels=channels, scales=tuple(scales), grid=grid, native=native, voxel_hash=exam.voxel_hash())


def resampled_scan(image: sitk.Image, grid: Geometry) -> NDArray[np.float32]:
    """A scan on a grid, with bad voxels repaired and nothing negative."""
    return np.maximum(resample(_binned(_repaired(image), grid.spacing[0]), grid), 0)


def _binned(scan: sitk.Image, pixel_mm: float) -> sitk.Image:
    """Average the pixels that share a working voxel, so that fine scans do not alias their noise."""
    factors = [max(1, int(pixel_mm / spacing + 0.01)) for spacing in scan.GetSpacing()]
    factors[slice_axis(Geometry.of(scan))] = 1
    return sitk.BinShrink(scan, np.minimum(factors, scan.GetSize()).tolist()) if max(factors) > 1 else scan


def _repaired(scan: sitk.Image) -> sitk.Image:
    """Replace hot, NaN and infinite voxels, which interpolation would spread."""
    voxels = sitk.GetArrayViewFromImage(scan)
    sample = voxels.ravel()[:: voxels.size // 100_000 | 1]
    sample = sample[np.isfinite(sample) & (sample > 0)]
    limit = HOT_FACTOR * float(np.percentile(sample, 99.9)) if sample.size else 0.0
    if -limit <= float(voxels.min()) and float(voxels.max()) <= limit:
        return scan
    bad = ~((voxels >= -limit) & (voxels <= limit))
    repaired = np.where(bad, 0, voxels).astype(np.float32)
    geometry = Geometry.of(scan)
    if np.count_nonzero(bad) <= MOST_REPAIRS:
        repaired[bad] = _neighbour_means(repaired, bad, across=2 - slice_axis(geometry))
    return to_image(repaired, geometry)


def _neighbour_means(voxels: NDArray[np.float32], bad: NDArray[np.bool_], *, across: int) -> NDArray[np.float32]:
    """For each bad voxel, the mean of the good ones beside it in its slice. Bad voxels must hold zero."""
    steps = np.delete(np.eye(3, dtype=int), across, axis=0)
    neighbours = np.clip(np.argwhere(bad)[:, None] + np.vstack([steps, -steps]), 0, np.array(voxels.shape) - 1)
    at = tuple(np.moveaxis(neighbours, -1, 0))
    return voxels[at].sum(axis=1) / np.maximum((~bad[at]).sum(axis=1), 1)
