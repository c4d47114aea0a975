"""What the summary plots of each case."""

import numpy as np
from msgspec import Struct

from cspca.imaging.components import components
from cspca.imaging.geometry import Region
from cspca.imaging.scans import Scan
from cspca.imaging.working import WorkingExam
from cspca.pipeline.normalisation import central_box

QUANTILES = (np.arange(200) + 0.5) / 200


class Measures(Struct, frozen=True, kw_only=True):
    """Sizes are in voxels of the working grid.

    Attributes:
        lesion_sizes: Of each whole lesion.
        slice_sizes: Of all the lesions in each slice that has one, as the 2D size constraint counts them.
        t2w: Evenly spaced quantiles of the T2 in the paper's central crop, in the scan's own units.
        adc: The same for ADC, in 10⁻⁶ mm²/s.
    """

    lesion_sizes: list[int]
    slice_sizes: list[int]
    t2w: list[float]
    adc: list[float]


def measure(exam: WorkingExam, whole_lesions: Region) -> Measures:
    return Measures(
        lesion_sizes=[lesion.voxels for lesion in components(whole_lesions)],
        slice_sizes=[size for size in whole_lesions.mask.sum(axis=(1, 2)).tolist() if size],
        t2w=_quantiles(exam, Scan.T2W.channel),
        adc=_quantiles(exam, Scan.ADC.channel),
    )


def _quantiles(exam: WorkingExam, channel: int) -> list[float]:
    crop = exam.channels[channel][central_box(exam).clipped(exam.grid.shape).slices]
    voxels = np.sort(crop[:, ::2, ::2].astype(np.float32), axis=None)
    return (voxels[(QUANTILES * len(voxels)).astype(int)] * exam.scales[channel]).tolist()
