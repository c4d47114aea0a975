"""One case's slices as training sees them: cropped, normalised and marked."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cspca.imaging.geometry import Box, Mask
from cspca.imaging.scans import Scan
from cspca.imaging.working import Tissue, shape_of
from cspca.model.view import Framing
from cspca.pipeline.normalisation import CENTRAL_CROP_MM, grid_centre, normalised
from cspca_training.dataset import Case, Dataset
from cspca_training.labels import classes
from cspca_training.recipe import Recipe

FIELD_MARGIN_MM = 32.0
"""What is kept on each side of a gland-framed patch. Patches wander over it, and so show what is not gland."""
LEAST_ADC_COVER = 0.8
"""The share of the gland that the ADC must cover for a finding to be inserted."""


@dataclass(frozen=True, kw_only=True)
class CaseSlices:
    """The slices that are kept of a case, with the view's neighbours above and below them.

    Attributes:
        scans: (z, scans, y, x).
        labels: Their marks.
        gland_levels: (scans,), each scan's median in the gland.
    """

    scans: NDArray[np.float16]
    labels: classes.CaseMarks
    gland_levels: NDArray[np.float32]

    @classmethod
    def load(cls, dataset: Dataset, case: Case, recipe: Recipe, *, far_side_healthy: bool) -> Self:
        view = recipe.view
        case = case.at(view.spacing)
        exam, labels = dataset.exam(case), dataset.labels(case)
        middle = centre = grid_centre(exam)
        if view.framing is Framing.GLAND and labels.gland.voxels:
            centre = labels.gland.centroid
        box = Box.about([middle[0], *centre[1:]], kept_shape(case, recipe)).grown((view.neighbours, 0, 0))
        scans = normalised(exam, view, box, centre=centre)
        marked = classes.case_marks(case, labels, recipe, box, far_side_healthy=far_side_healthy)
        gland = marked.marks & classes.GLAND_MASK > 0
        levels = np.median(scans[:, gland], axis=1) if gland.any() else np.ones(view.scans, dtype=np.float32)
        return cls(scans=scans.swapaxes(0, 1).astype(np.float16, order="C"), labels=marked, gland_levels=levels)

    @property
    def lesion_free(self) -> Mask:
        return self.labels.absent[:, Tissue.LESION]

    @property
    def shows_lesion(self) -> Mask:
        return classes.slices_with(self._marked(classes.LESION))

    @property
    def shows_healthy_gland(self) -> Mask:
        """(z,) where there is gland that is known not to be lesion."""
        gland = self._marked(classes.GLAND_MASK | classes.IN_GLAND)
        return classes.slices_with(gland & self._marked(classes.KNOWN_NOT_LESION))

    @property
    def has_room(self) -> Mask:
        """(z,) where a finding could be painted: there is a gland mask, and the ADC covers it."""
        gland = self._marked(classes.GLAND_MASK)
        covered = gland & (self.scans[:, Scan.ADC.channel] != 0)
        return covered.sum(axis=(1, 2)) > LEAST_ADC_COVER * gland.sum(axis=(1, 2))

    def _marked(self, marks: int) -> Mask:
        return self.labels.marks & marks > 0


def kept_shape(case: Case, recipe: Recipe) -> tuple[int, ...]:
    """The voxels (z, y, x) of a case that samples are cut from, without neighbouring slices."""
    spacing = recipe.view.spacing
    if recipe.view.framing is Framing.CENTRAL:
        return shape_of(CENTRAL_CROP_MM, spacing)
    slices, width, _ = recipe.patch_shape
    width += 2 * round(FIELD_MARGIN_MM / spacing[0]) * recipe.augment
    return max(case.at(spacing).grid.shape[0], slices), width, width
