"""Finding the gland, and framing it for the ensemble."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cspca.imaging.components import components, largest_component
from cspca.imaging.geometry import NOTHING, Box, Region
from cspca.imaging.working import Tissue, WorkingExam, shape_of
from cspca.model.ensemble import Ensemble
from cspca.model.view import Search
from cspca.pipeline.normalisation import grid_centre, network_input

CERTAIN_GLAND_ML, USUAL_GLAND_ML = 20.0, 50.0
USUAL_OFFSET_MM = 35.0
"""How far from the middle of the scan a gland may well lie."""
SEARCH_STEP = 2
"""A network of slices searches one slice in this many."""
THINNEST_PART_MM = 5.0
MARGIN_MM = (12.0, 12.0, 6.0)
"""What the ensemble sees beyond the gland that the search found, as (x, y, z)."""
WINDOW_STEP_MM = 16.0
"""Windows lie on multiples of the network's total stride, so that a small move of one changes nothing inside it."""


def segment_gland(probabilities: NDArray[np.float32]) -> Region:
    """The gland with its lesions, from probabilities (classes, z, y, x): the largest part that is not background."""
    return largest_component(Region.of(probabilities[Tissue.BACKGROUND] < 0.5))


def locate_gland(exam: WorkingExam, ensemble: Ensemble) -> Region:
    """A rough outline of the gland, from one network's look at the grid's middle or at all of it. It may be empty."""
    whole = Box((0, 0, 0), exam.grid.shape)
    width = round(ensemble.view.search.first_look_mm / exam.grid.spacing[0])
    middle = Box.about(grid_centre(exam), (whole.shape[0], width, width))
    gland = _likeliest_gland(exam, ensemble, middle)
    if middle == whole or _is_whole_gland(gland, middle, exam):
        return gland
    return _likeliest_gland(exam, ensemble, whole)


def _likeliest_gland(exam: WorkingExam, ensemble: Ensemble, box: Box) -> Region:
    step = SEARCH_STEP if ensemble.view.dimensions == 2 else 1
    batch = network_input(exam, ensemble.view, box, centre=grid_centre(exam))[::step]
    probabilities = ensemble.probabilities(batch, rough=True)[0]
    # Opening cuts the thin bridges by which a stray patch would pull the window away.
    thinnest = round(THINNEST_PART_MM / exam.grid.spacing[0])
    solid = ndimage.grey_opening(probabilities[Tissue.BACKGROUND] < 0.5, size=(1, thinnest, thinnest))
    parts = components(Region.of(solid.repeat(step, axis=0)[: box.shape[0]], box.start))
    return max(parts, key=lambda part: _gland_likeness(part, exam), default=NOTHING)


def _is_whole_gland(part: Region, box: Box, exam: WorkingExam) -> bool:
    """Whether a part is large enough to be the gland beyond doubt, and stays clear of the sides of what was seen."""
    is_inside = all(np.greater(part.box.start, box.start)[1:]) and all(np.less(part.box.stop, box.stop)[1:])
    return is_inside and part.voxels * exam.grid.voxel_ml >= CERTAIN_GLAND_ML


def _gland_likeness(part: Region, exam: WorkingExam) -> float:
    """A part's volume, up to a usual gland's, discounted by its distance from the middle of the scan.

    Scans are planned on the gland, so a large part far out, such as a muscle, should lose to one near the middle.
    """
    volume_ml = min(part.voxels * exam.grid.voxel_ml, USUAL_GLAND_ML)
    off_centre_mm = float(np.linalg.norm((part.centroid - grid_centre(exam))[1:])) * exam.grid.spacing[0]
    return volume_ml * math.exp(-((off_centre_mm / USUAL_OFFSET_MM) ** 2) / 2)


def window_around(gland: Region, exam: WorkingExam, search: Search) -> Box:
    """The gland and a margin, widened to a multiple of the window step."""
    box = gland.box.grown(shape_of(MARGIN_MM, exam.grid.spacing)).clipped(exam.grid.shape)
    step = round(WINDOW_STEP_MM / exam.grid.spacing[0])
    start, stop = np.array(box.start), np.array(box.stop)
    width = np.maximum(
        round(search.smallest_window_mm / exam.grid.spacing[0]), np.ceil((stop - start)[1:] / step) * step
    )
    start[1:] = np.round((start + stop - [0, *width])[1:] / 2 / step) * step
    stop[1:] = start[1:] + width
    return Box.between(start, stop)
