"""Scans as 8-bit grey levels, and the window in which they are first shown."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cspca.imaging.geometry import Box, Floats, Geometry, Region, Scalar

ADC_STEP = 10.0
"""The ADC of one grey level, in 10⁻⁶ mm²/s."""
ADC_WINDOW = (200.0, 2400.0)
"""The same for every exam, so that equally dark means equally restricted."""
WHITE_OVER_MEDIAN = 2.6
WHITE_LEVEL = 170
"""The grey level that is first shown as white. Those above it are there for a reader who widens the window."""
SAMPLE_STRIDE = 23


@dataclass(frozen=True, eq=False)
class GreyScan:
    """Grey levels (z, y, x), and the two of them that are first shown as black and white."""

    levels: NDArray[np.uint8]
    window: tuple[float, float]


def adc_grey(voxels: NDArray[np.float32], factor: float) -> GreyScan:
    """An ADC map whose values times `factor` are in 10⁻⁶ mm²/s."""
    black, white = ADC_WINDOW
    return GreyScan(_levels(voxels, 0, ADC_STEP / factor), (black / ADC_STEP, white / ADC_STEP))


def relative_grey(voxels: NDArray[Scalar], grid: Geometry, tissue: Floats) -> GreyScan:
    """A scan that has no unit, windowed so that the tissue at these points is mid-grey, and hardly any of it white."""
    indices = np.rint(grid.to_indices(tissue)).astype(int).clip(0, np.subtract(grid.shape, 1))
    sample = np.nan_to_num(voxels[tuple(indices.T)].astype(np.float32), posinf=0, neginf=0)
    darkest, median, brightest = np.percentile(sample, (0, 50, 99.5)).tolist()
    black = min(darkest, 0)
    width = max(WHITE_OVER_MEDIAN * (median - black), brightest - black)
    return GreyScan(_levels(voxels, black, width / WHITE_LEVEL or 1), (0, WHITE_LEVEL))


def sample_points(gland: Region, grid: Geometry) -> Floats:
    """Points in patient space all over the gland, or with no gland all over the grid."""
    region = gland if gland.voxels else Region(Box((0, 0, 0), grid.shape), np.ones(grid.shape, dtype=bool))
    indices = np.unravel_index(np.flatnonzero(region.mask)[::SAMPLE_STRIDE], region.mask.shape)
    return grid.to_patient(np.transpose(indices) + region.box.start)


def _levels(voxels: NDArray[Scalar], black: float, step: float) -> NDArray[np.uint8]:
    levels = voxels.astype(np.float32)
    levels -= black - step / 2
    levels /= step
    levels[np.isnan(levels)] = 0
    return levels.clip(0, 255, out=levels).astype(np.uint8)
