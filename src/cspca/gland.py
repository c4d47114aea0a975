"""Finding the gland, and framing it for the ensemble."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cspca.components import components, largest_component
from cspca.geometry import Box, Mask, Region
from cspca.model.ensemble import Ensemble
from cspca.views import PAPER_SHAPE, View, grid_centre, network_input
from cspca.working import SPACING, Channel, Tissue, WorkingExam

SMALLEST_GLAND_ML = 6.0
"""Less than this is not taken for a gland."""
USUAL_GLAND_ML = 50.0
USUAL_OFFSET_MM = 35.0
CUT_OFF_SHARE = 0.75
"""A gland is cut off if the part on the edge is this large beside its widest slice. A base or an apex is smaller."""
MISSING_ADC_SHARE = 0.15
SCOUT_STEP = 2
"""The search looks at one slice in this many."""
MARGIN = (2, 12, 12)
"""Voxels that the ensemble sees beyond the gland that the search found."""
ALIGNMENT = 16
"""Windows lie on multiples of the network's total stride, so that a small move of one changes nothing inside it."""


def segment_gland(probabilities: NDArray[np.float32]) -> Region:
    """The gland with its lesions, from probabilities (classes, z, y, x): the largest part that is not background."""
    return largest_component(Region.of(probabilities[Tissue.BACKGROUND] < 0.5))


def scout(exam: WorkingExam, view: View, ensemble: Ensemble) -> Region:
    """A rough outline of the gland, from one member's look at the whole working grid. It may be empty."""
    whole = Box((0, 0, 0), exam.grid.shape)
    slices = network_input(exam, view, whole, centre=grid_centre(exam))[::SCOUT_STEP]
    probabilities = ensemble.probabilities(slices, members=1)[0]
    # Opening cuts the thin bridges by which a stray patch would pull the window away.
    solid = ndimage.grey_opening(probabilities[Tissue.BACKGROUND] < 0.5, size=(1, 5, 5))
    parts = components(Region.of(solid.repeat(SCOUT_STEP, axis=0)[: whole.shape[0]]))
    return max(parts, key=lambda part: _likeness(part, exam), default=Region.of(solid))


def _likeness(part: Region, exam: WorkingExam) -> float:
    """Scans are planned on the gland, so a large part far out, such as a muscle, loses to one near the middle."""
    off_centre_mm = np.linalg.norm((part.centroid - grid_centre(exam))[1:]) * SPACING[0]
    return min(part.voxels * exam.grid.voxel_ml, USUAL_GLAND_ML) * np.exp(-((off_centre_mm / USUAL_OFFSET_MM) ** 2) / 2)


def window_around(gland: Region, exam: WorkingExam) -> Box:
    """The slices near the gland, at least as wide as the paper's crop."""
    box = gland.box.grown(MARGIN).clipped(exam.grid.shape)
    start, stop = np.array(box.start), np.array(box.stop)
    width = np.maximum(PAPER_SHAPE[1:], np.ceil((stop - start)[1:] / ALIGNMENT) * ALIGNMENT)
    start[1:] = np.round((start + stop - [0, *width])[1:] / 2 / ALIGNMENT) * ALIGNMENT
    stop[1:] = start[1:] + width
    return Box.between(start, stop)


def is_cut_off(gland: Region, exam: WorkingExam) -> bool:
    """Whether a wide part of the gland lies on the edge of what the T2 shows, so that some of it is probably unseen."""
    box = gland.box.grown(1)
    mask = gland.within(box)
    edge = mask & ndimage.maximum_filter(_out_of_view(exam, Channel.T2W, box), size=3)
    return bool(edge.sum() > CUT_OFF_SHARE * mask.sum(axis=(1, 2)).max())


def lacks_adc(gland: Region, exam: WorkingExam) -> bool:
    return bool(_out_of_view(exam, Channel.ADC, gland.box)[gland.mask].mean() > MISSING_ADC_SHARE)


def _out_of_view(exam: WorkingExam, channel: Channel, box: Box) -> Mask:
    """Solid patches of zeros. Scattered ones are only dark tissue."""
    zeros = box.grown((0, 2, 2)).cut(exam.channels[channel]) == 0
    return ndimage.grey_opening(zeros, size=(1, 5, 5))[:, 2:-2, 2:-2]
