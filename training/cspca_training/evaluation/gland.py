"""How well a predicted gland agrees with the true one. grand-challenge-metrics does the measuring."""

import numpy as np
from grand_challenge_metrics import stats
from msgspec import Struct

from cspca.imaging.geometry import Box, Geometry, Region

SURFACE_STEP_MM = 1.0
"""Surfaces are compared on voxels about this far apart. On a T2's own grid it would take ten times as long."""


class GlandAgreement(Struct, frozen=True, kw_only=True):
    """The overlap of two glands, and the distances between their surfaces, which are None if no gland was found.

    Attributes:
        hausdorff_mm: The 95th percentile of the distance from one surface to the other, in the worse direction.
        surface_distance_mm: The mean of that distance, in the worse direction.
    """

    dice: float
    hausdorff_mm: float | None = None
    surface_distance_mm: float | None = None


def compare_glands(found: Region, truth: Region, grid: Geometry) -> GlandAgreement | None:
    """Measure a predicted gland against the truth, both on `grid`. Without a true gland there is nothing to say."""
    if not truth.voxels:
        return None
    if not found.voxels:
        return GlandAgreement(dice=0.0)
    box = Box.spanning([found.box, truth.box])
    found_mask, true_mask = found.within(box), truth.within(box)
    confusion = stats.calculate_confusion_matrix(true_mask, found_mask, labels=[False, True])
    with np.errstate(invalid="ignore"):  # the background has no Dice if both glands fill the box
        dice = float(stats.dice_from_confusion_matrix(confusion)[1])

    spacing = np.array(grid.spacing[::-1])
    strides = np.maximum(np.rint(SURFACE_STEP_MM / spacing), 1).astype(int)
    thinned = tuple(slice(None, None, stride) for stride in strides)
    found_mask, true_mask = found_mask[thinned], true_mask[thinned]
    if not (found_mask.any() and true_mask.any()):
        return GlandAgreement(dice=dice)
    distances = stats.hausdorff_distance_measures(found_mask, true_mask, tuple(spacing * strides), percentile=0.95)
    return GlandAgreement(
        dice=dice,
        hausdorff_mm=float(distances.percentile_distance),
        surface_distance_mm=float(distances.modified_distance),
    )
