"""Telling a low b-value scan from a high one, whatever its scale: water is bright in the first, and dark in the second.

All arrays are one block around the gland, as (z, y, x), at 2 x 2 x 3 mm.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Block = NDArray[np.float32]

IN_SLICE = (1, 3, 3)
SHADING_VOXELS = (4, 6, 6)
"""12 mm: a coil's shading, even an endorectal one's, is smoother than this."""
FEWEST_VOXELS = 1000
WATERY = 0.85
"""Eleven real high b-value scans have a wateriness of 0.68 or less."""
BRIGHT_FLUID = 1.15
"""Fluid over tissue. Three real studies have 1.34 or more at b = 50, and 0.93 or less at b = 800."""


def is_low_b(scan: Block, *, t2w: Block, adc: Block) -> bool:
    """Whether a scan that is given as the high b-value scan is bright both where the T2 is and where the ADC is."""
    tissue = _tissue(scan, adc)
    if np.count_nonzero(tissue) < FEWEST_VOXELS:
        return False
    values, diffusivity = _unshaded(scan, tissue), adc[tissue]
    low, high, fluid = np.percentile(diffusivity, [40, 70, 95])
    ratio = np.median(values[diffusivity >= fluid]) / np.median(values[(diffusivity >= low) & (diffusivity <= high)])
    return bool(ratio > BRIGHT_FLUID) and _wateriness(scan, t2w) >= WATERY


def _wateriness(scan: Block, t2w: Block) -> float:
    """How T2-bright a scan's brightest twentieth is, as a rank from 0 to 1 among the tissue that it shows.

    Fat outshines water on T2 and is left out: by the scanner's mask if there is one, or else as the scan's darker half.
    The higher of the two ranks counts, less a tenth for the second, which runs higher on high b-value scans too.
    """
    tissue = _tissue(scan, t2w)
    if np.count_nonzero(tissue) < FEWEST_VOXELS:
        return 1.0
    smooth = (ndimage.uniform_filter(each, IN_SLICE) for each in (scan, t2w))
    values, t2 = (_unshaded(each, tissue) for each in smooth)
    darker = t2 <= np.percentile(t2[values >= np.percentile(values, 95)], 75)
    return float(max(darker.mean(), darker[values >= np.median(values)].mean() - 0.1))


def _tissue(first: Block, second: Block) -> NDArray[np.bool_]:
    """Where neither scan is masked, less a rim."""
    return ndimage.minimum_filter(np.minimum(first, second), IN_SLICE) > 0


def _unshaded(scan: Block, tissue: NDArray[np.bool_]) -> Block:
    """The tissue's values over the geometric mean of those around them.

    A nearby coil makes the same place bright on T2 and at a high b-value, but not on an ADC map, which is a ratio.
    """
    logs = np.log(scan, out=np.zeros_like(scan), where=tissue & (scan > 0))
    total, weight = (ndimage.gaussian_filter(each, SHADING_VOXELS) for each in (logs, tissue.astype(np.float32)))
    return np.exp(logs[tissue] - total[tissue] / weight[tissue])
