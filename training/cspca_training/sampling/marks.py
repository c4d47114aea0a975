"""A case's labels as a recipe may see them: one byte of flags a voxel."""

import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cspca.geometry import Box, Mask, Region
from cspca_training.dataset import Annotation, Case, GlandSource, Labels
from cspca_training.recipe import Recipe, Strategy
from cspca_training.scribbles import scribble_gland, scribble_lesions

# The low bits rule classes out, in `Tissue` order, so that zero means unlabelled.
NOT_BACKGROUND, NOT_GLAND, NOT_LESION = 1, 2, 4
BACKGROUND = NOT_GLAND | NOT_LESION
GLAND = NOT_BACKGROUND | NOT_LESION
LESION = NOT_BACKGROUND | NOT_GLAND
LABEL = 7
# The high bits place inserted lesions, and never reach the loss.
HOST, PERIPHERAL = 8, 16

FAR_FROM_GLAND_MM = 45


@dataclass(frozen=True, kw_only=True)
class Marks:
    """`flags` is (z, y, x). `absent` is (z, 3): the classes known to be absent from each slice."""

    flags: NDArray[np.uint8]
    absent: Mask


def case_marks(case: Case, labels: Labels, recipe: Recipe, box: Box) -> Marks:
    """Scribble what the recipe wants scribbled, the same way in every run with its seed, and cut out `box`."""
    seed = zlib.crc32(f"{recipe.schedule.seed} {case.name}".encode())
    strategy = recipe.scribbles if case.annotation is Annotation.MASK else Strategy.NONE
    marked = scribble_lesions(labels.lesion, strategy, seed=seed).within(box)
    lesion, gland = labels.lesion.within(box), labels.gland.within(box)
    whole_gland = case.gland_source is not GlandSource.SCRIBBLES
    absent = np.zeros((box.shape[0], 3), dtype=bool)
    absent[:, 1] = whole_gland & ~gland.any(axis=(1, 2))
    absent[:, 2] = _lesion_free(case, labels, box) & ~lesion.any(axis=(1, 2))

    flags = np.zeros(box.shape, dtype=np.uint8)
    if not whole_gland:
        if recipe.dense_gland and labels.gland.voxels:
            flags[:] = BACKGROUND * ~_near(labels.gland, box)
        flags[gland] = GLAND
    elif recipe.dense_gland:
        unknown = ~absent[:, 2] & ~lesion.any(axis=(1, 2))
        flags[:] = np.where(gland, GLAND, BACKGROUND)
        flags[unknown] &= ~np.uint8(NOT_LESION)
    else:
        healthy = Region.of(labels.gland.mask & ~labels.lesion.within(labels.gland.box), labels.gland.box.start)
        flags[scribble_gland(healthy, seed=seed).within(box)] = GLAND
    flags[marked] = LESION
    if whole_gland:
        flags[gland] |= HOST
        flags[gland & _peripheral_zone(labels).within(box)] |= PERIPHERAL
    return Marks(flags=flags, absent=absent)


def _lesion_free(case: Case, labels: Labels, box: Box) -> Mask:
    if case.annotation is not Annotation.SCRIBBLES:
        return np.ones(box.shape[0], dtype=bool)
    return ~Box((box.start[0], 0, 0), (box.shape[0], 1, 1)).cut(~labels.lesion_free[:, None, None])[:, 0, 0]


def _near(scribbles: Region, box: Box) -> Mask:
    """Where a gland that is only scribbled could reach."""
    reach = scribbles.box.grown((FAR_FROM_GLAND_MM // 6, FAR_FROM_GLAND_MM, FAR_FROM_GLAND_MM))
    return Region(reach, np.ones(reach.shape, dtype=bool)).within(box)


def _peripheral_zone(labels: Labels) -> Region:
    """The zone mask if there is one, and otherwise the back 9 mm of the gland."""
    if labels.peripheral_zone.voxels:
        return labels.peripheral_zone
    gland = labels.gland
    return Region(gland.box, gland.mask & ~gland.within(gland.box.shifted((0, 9, 0))))
