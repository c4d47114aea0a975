"""Which classes each voxel may be. This is the one place that decides it.

A voxel's marks are one byte of facts about it, and zero means that nothing is known. With a dense gland:

    slice            where lesion is ruled out
    lesion-free      everywhere, and that is known
    outlined         outside the masks; known but for a thin rim
    any other        beyond the gland's margin and the scribbles' reach, and that is only presumed

So a scribble says where a lesion is, never where it ends: the size constraint limits its extent. That needs
lesion-free slices to show healthy gland. Where a data set has none, the far side of each scribbled slice stands in.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from cspca.imaging.geometry import Box, Mask, Region
from cspca.imaging.working import Tissue, shape_of
from cspca_training.dataset import Annotation, Case, GlandSource, Labels
from cspca_training.labels.grids import without
from cspca_training.labels.scribbles import scribble_gland, scribble_lesions
from cspca_training.recipe import Recipe, Strategy

IN_GLAND, OUTSIDE_GLAND, LESION = 1, 2, 4
KNOWN_NOT_LESION, PRESUMED_NOT_LESION = 8, 16
GLAND_MASK, PERIPHERAL, ZONE_KNOWN = 32, 64, 128
"""These three rule nothing out. They place inserted lesions, and teach the zone output."""

NOT_LESION = KNOWN_NOT_LESION | PRESUMED_NOT_LESION
RULED_OUT_BY = {Tissue.BACKGROUND: IN_GLAND | LESION, Tissue.GLAND: OUTSIDE_GLAND | LESION, Tissue.LESION: NOT_LESION}

FAR_SIDE_MM = 24.0
"""With a scribble on each slice, 0.02 % of PI-CAI's lesion voxels lie farther than this from all of them."""
OUTLINE_RIM_MM = 3.0
"""How far readers may disagree on a lesion's outline."""
INSERTED_MARGIN_MM = 8.0
"""What is left open around a scribbled lesion that was inserted. Beyond that, the gland is as healthy as it was."""
GLAND_REACH_MM = (45.0, 45.0, 36.0)
"""How far a gland may reach beyond the scribbles in it, as (x, y, z)."""
PERIPHERAL_DEPTH_MM = 9.0
"""Without a zone mask, inserted lesions take this much of the back of the gland for the peripheral zone."""


@dataclass(frozen=True, kw_only=True)
class CaseMarks:
    """A case's labels, as a recipe may see them.

    Attributes:
        marks: (z, y, x).
        absent: (z, 3), the classes known to be absent from each slice.
        outlined: Whether its lesions are marked whole.
    """

    marks: NDArray[np.uint8]
    absent: Mask
    outlined: bool


def allowed_classes(marks: Tensor) -> Tensor:
    """(batch, 3, ...) for marks (batch, ...): whether each voxel may be of each `Tissue`."""
    return torch.stack([marks & RULED_OUT_BY[tissue] == 0 for tissue in Tissue], dim=1)


def only_scribbled(cases: Sequence[Case]) -> bool:
    """Whether none of these cases has a slice that is known to be lesion-free."""
    return not any(case.annotation.is_complete for case in cases)


def case_marks(case: Case, labels: Labels, recipe: Recipe, box: Box, *, far_side_healthy: bool = False) -> CaseMarks:
    """The marks in `box`, with whatever the recipe wants scribbled turned into scribbles.

    `far_side_healthy` is for cases that are all `only_scribbled`. Without it their scores would drift towards 1.
    """
    outlined = case.annotation is Annotation.MASK and recipe.scribbles is Strategy.NONE
    marked = marked_lesions(case, labels, recipe)
    lesion, gland = marked.within(box), labels.gland.within(box)
    with_lesion = slices_with(lesion | labels.lesion.within(box))
    lesion_free = _lesion_free_slices(case, labels, box) & ~with_lesion
    whole_gland = case.gland_source is not GlandSource.SCRIBBLES

    marks = _gland_marks(case, labels, recipe, box, lesion_free=lesion_free)
    if recipe.dense_gland:
        extent = labels.gland if whole_gland else _reach_of_gland_scribbles(labels.gland, case, box)
        marks[~extent.within(box)] |= OUTSIDE_GLAND
        marks[lesion_free] |= KNOWN_NOT_LESION
        if not lesion_free.all():
            marks[~lesion_free] |= _beyond_lesions(marked, extent, case, recipe, box, outlined=outlined)[~lesion_free]
        if far_side_healthy:
            far_side = ~_grown(marked, max(FAR_SIDE_MM, recipe.scribble_reach_mm), case).within(box)
            marks[far_side & with_lesion[:, None, None]] |= KNOWN_NOT_LESION
    marks[labels.benign.within(box)] |= KNOWN_NOT_LESION
    marks[lesion] = LESION

    if whole_gland:
        marks[gland] |= GLAND_MASK | (ZONE_KNOWN if labels.peripheral_zone.voxels else 0)
        marks[gland & _peripheral_zone(case, labels).within(box)] |= PERIPHERAL
    absent = np.zeros((box.shape[0], len(Tissue)), dtype=bool)
    absent[:, Tissue.GLAND] = whole_gland & ~slices_with(gland)
    absent[:, Tissue.LESION] = lesion_free
    return CaseMarks(marks=marks, absent=absent, outlined=outlined)


def slices_with(voxels: Mask) -> Mask:
    """(z,) whether each slice of a mask has any voxel."""
    return np.asarray(voxels.any(axis=(1, 2)))


def with_inserted_lesions(marks: Tensor, *, marked: Tensor, distance: Tensor, outlined: bool) -> Tensor:
    """Marks after lesions were painted in. `distance` is each voxel's from the lesion in mm, and negative inside."""
    near = distance < (OUTLINE_RIM_MM if outlined else INSERTED_MARGIN_MM)
    reopened = marks & (0xFF ^ NOT_LESION) | (PRESUMED_NOT_LESION if outlined else 0)
    as_lesion = marks & (GLAND_MASK | PERIPHERAL | ZONE_KNOWN) | LESION
    return torch.where(marked, as_lesion, torch.where(near, reopened, marks))


def with_inserted_benign_findings(marks: Tensor, *, inside: Tensor) -> Tensor:
    """Marks after benign findings were painted in, over whatever lay there."""
    return torch.where(inside & (marks & LESION == 0), marks | KNOWN_NOT_LESION, marks)


def marked_lesions(case: Case, labels: Labels, recipe: Recipe) -> Region:
    """Whole masks or scribbles. A reader's own scribbles are preferred to any that could be drawn in a mask."""
    if case.annotation is not Annotation.MASK or recipe.scribbles is Strategy.NONE:
        return labels.lesion
    if labels.scribbles.voxels:
        return labels.scribbles
    return scribble_lesions(labels.lesion, recipe.scribbles, seed=_seed(case, recipe), pixel_mm=case.grid.spacing[0])


def _seed(case: Case, recipe: Recipe) -> int:
    """A case gets the same scribbles in every fold and run of one seed."""
    return zlib.crc32(f"{recipe.schedule.seed} {case.name}".encode())


def _lesion_free_slices(case: Case, labels: Labels, box: Box) -> Mask:
    """(z,) where an unmarked slice is known to hold no lesion, as is any beyond the scan."""
    if case.annotation.is_complete:
        return np.ones(box.shape[0], dtype=bool)
    unread = np.flatnonzero(~labels.lesion_free)
    return ~np.isin(np.arange(box.start[0], box.stop[0]), unread)


def _beyond_lesions(
    marked: Region, gland: Region, case: Case, recipe: Recipe, box: Box, *, outlined: bool
) -> NDArray[np.uint8]:
    """The marks that rule lesion out, on slices that hold or may hold one."""
    if outlined:
        rim = _grown(marked, OUTLINE_RIM_MM, case).within(box)
        return np.where(rim, PRESUMED_NOT_LESION, KNOWN_NOT_LESION).astype(np.uint8)
    near_gland = _grown(gland, recipe.gland_margin_mm, case).within(box)
    near_scribbles = _grown(marked, recipe.scribble_reach_mm, case).within(box)
    return np.where(near_gland | near_scribbles, 0, PRESUMED_NOT_LESION).astype(np.uint8)


def _grown(region: Region, reach_mm: float, case: Case) -> Region:
    """The voxels no farther than `reach_mm` from a region."""
    if not region.voxels:
        return region
    steps = case.grid.spacing[::-1]
    box = region.box.grown(np.floor_divide(reach_mm, steps))
    return Region(box, ndimage.distance_transform_edt(~region.within(box), steps) <= reach_mm)


def _gland_marks(case: Case, labels: Labels, recipe: Recipe, box: Box, *, lesion_free: Mask) -> NDArray[np.uint8]:
    """A reader's gland scribbles, the whole gland, or one circle a slice drawn in it."""
    marks, gland = np.zeros(box.shape, dtype=np.uint8), labels.gland
    if case.gland_source is GlandSource.SCRIBBLES:
        marks[gland.within(box)] = IN_GLAND | KNOWN_NOT_LESION
    elif recipe.dense_gland:
        marks[gland.within(box)] = IN_GLAND
    else:
        unmarked = without(gland, labels.lesion)
        circles = scribble_gland(unmarked, seed=_seed(case, recipe), pixel_mm=case.grid.spacing[0]).within(box)
        marks[circles] = IN_GLAND
        # In a case that was only scribbled, a circle may have landed in lesion that nobody marked.
        marks[circles & (lesion_free | case.annotation.is_complete)[:, None, None]] |= KNOWN_NOT_LESION
    return marks


def _reach_of_gland_scribbles(scribbles: Region, case: Case, box: Box) -> Region:
    """Wherever the gland could be, given only scribbles in it."""
    reach = scribbles.box.grown(shape_of(GLAND_REACH_MM, case.grid.spacing)) if scribbles.voxels else box
    return Region(reach, np.ones(reach.shape, dtype=bool))


def _peripheral_zone(case: Case, labels: Labels) -> Region:
    """The zone mask if there is one, and otherwise the back of the gland."""
    if labels.peripheral_zone.voxels:
        return labels.peripheral_zone
    gland, pixels = labels.gland, round(PERIPHERAL_DEPTH_MM / case.grid.spacing[1])
    return Region(gland.box, gland.mask & ~gland.within(gland.box.shifted((0, pixels, 0))))
