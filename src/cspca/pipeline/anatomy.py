"""The check of the anatomy, once the gland is found."""

from collections.abc import Iterator

from scipy import ndimage

from cspca.imaging.flags import Doubt, Flag
from cspca.imaging.geometry import Box, Mask, Region
from cspca.imaging.scans import Scan
from cspca.imaging.working import WorkingExam

SMALLEST_GLAND_ML = 6.0
"""Less than this is not taken for a gland."""
CUT_OFF_SHARE = 0.75
"""A gland is cut off if the part on the edge is this large beside its widest slice. A base or an apex is smaller."""
MISSING_ADC_SHARE = 0.15
SMALLEST_GAP_MM = 5.0


def gland_flags(gland: Region, exam: WorkingExam) -> tuple[Flag, ...]:
    """What is wrong with the view of the gland."""
    if gland.voxels * exam.grid.voxel_ml < SMALLEST_GLAND_ML:
        return (Flag.NO_GLAND,)
    return (Flag.GLAND_CUT_OFF,) if _is_cut_off(gland, exam) else ()


def anatomy_doubts(gland: Region, exam: WorkingExam) -> Iterator[Doubt]:
    """Reasons to think that the scans around a gland are not what they are given as, the most telling first."""
    if _out_of_view(exam, Scan.ADC, gland.box)[gland.mask].mean() > MISSING_ADC_SHARE:
        yield Doubt(Scan.ADC, "misses part of the prostate: give an ADC map that covers all of it.")


def _is_cut_off(gland: Region, exam: WorkingExam) -> bool:
    """Whether a wide part of the gland lies on the edge of what the T2 shows, so that some of it is probably unseen."""
    box = gland.box.grown(1)
    mask = gland.within(box)
    edge = mask & ndimage.maximum_filter(_out_of_view(exam, Scan.T2W, box), size=3)
    return bool(edge.sum() > CUT_OFF_SHARE * mask.sum(axis=(1, 2)).max())


def _out_of_view(exam: WorkingExam, scan: Scan, box: Box) -> Mask:
    """Solid patches of zeros. Scattered ones are only dark tissue."""
    reach = round(SMALLEST_GAP_MM / exam.grid.spacing[0]) // 2
    zeros = box.grown((0, reach, reach)).cut(exam.channels[scan.channel]) == 0
    return ndimage.grey_opening(zeros, size=(1, 2 * reach + 1, 2 * reach + 1))[:, reach:-reach, reach:-reach]
