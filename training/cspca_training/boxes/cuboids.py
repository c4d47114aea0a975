"""What a box detector learns from: the paper's central crop, and a cuboid round each lesion or its scribbles."""

import math
import zlib

import numpy as np
from numpy.typing import NDArray

from cspca.imaging.components import components
from cspca.imaging.geometry import Box, Region
from cspca.imaging.working import WorkingExam
from cspca.model.view import View
from cspca.pipeline.normalisation import central_box, grid_centre, normalised
from cspca_training.dataset import Annotation, Case, Labels
from cspca_training.labels.scribbles import scribble_lesions
from cspca_training.recipe import Strategy


def central_scans(exam: WorkingExam, view: View) -> NDArray[np.float32]:
    """The normalised scans in the central crop, as (scans, z, y, x)."""
    return normalised(exam, view, central_box(exam), centre=grid_centre(exam))


def is_scribbled(case: Case) -> bool:
    return case.annotation in (Annotation.SCRIBBLES, Annotation.MODEL_SCRIBBLES)


def numbered_cuboids(case: Case, labels: Labels, strategy: Strategy, window: Box) -> NDArray[np.uint16]:
    """The cuboids within `window`, numbered from 1 with no gaps. Where two overlap, the smaller shows."""
    boxes = [Box.around(mark.within(window)) for mark in _marks(case, labels, strategy)]
    painted = np.zeros(window.shape, dtype=np.uint16)
    for number, box in enumerate(sorted(boxes, key=lambda box: -math.prod(box.shape)), start=1):
        painted[box.slices] = number
    return np.searchsorted(np.union1d(painted, [0]), painted).astype(np.uint16)


def _marks(case: Case, labels: Labels, strategy: Strategy) -> list[Region]:
    """What each cuboid is to frame. The scribbles made in one lesion share a cuboid, though they need not touch."""
    lesions = components(labels.lesion)
    if is_scribbled(case):
        return lesions
    seed, pixel_mm = zlib.crc32(case.name.encode()), case.grid.spacing[0]
    return [scribble_lesions(lesion, strategy, seed=seed, pixel_mm=pixel_mm) for lesion in lesions]
