"""From a detector's boxes, which may overlap, to the candidates of a valid detection map."""

import math
from collections.abc import Iterable

import numpy as np

from cspca.imaging.geometry import Box, Region
from cspca_training.evaluation.matching import Detection

SMALLEST_BOX_VOXELS = 11
MARGIN_VOXELS = 2


def box_detections(scored_boxes: Iterable[tuple[float, Box]], shape: tuple[int, ...]) -> list[Detection]:
    """Keep boxes as PI-CAI's baseline does: by falling score, but for tiny ones and those near a better one."""
    kept: list[Detection] = []
    for score, whole in sorted(scored_boxes, key=lambda scored: -scored[0]):
        box = whole.clipped(shape)
        surroundings = box.grown(MARGIN_VOXELS)
        is_crowded = any(_overlap(surroundings, better.region.box) for better in kept)
        if score > 0 and math.prod(box.shape) >= SMALLEST_BOX_VOXELS and not is_crowded:
            kept.append(Detection(Region(box, np.ones(box.shape, dtype=bool)), score))
    return kept


def _overlap(first: Box, second: Box) -> bool:
    return bool((np.maximum(first.start, second.start) < np.minimum(first.stop, second.stop)).all())
