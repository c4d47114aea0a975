"""A case's labels as a recipe may see them: one byte of flags a voxel."""

import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cspca.imaging.geometry import Box, Mask, Region
from cspca.imaging.working import Tissue
from cspca_training.dataset import Annotation, Case, GlandSource, Labels
from cspca_training.labels.scribbles import scribble_gland, scribble_lesions
from cspca_training.recipe import Recipe, Strategy

# The low bits rule classes out, in `Tissue` order, so that zero means unlabelled.
NOT_BACKGROUND, NOT_GLAND, NOT_LESION = 1, 2, 4
BACKGROUND = NOT_GLAND | NOT_LESION
GLAND = NOT_BACKGROUND | NOT_LESION
LESION = NOT_BACKGROUND | NOT_GLAND
LABEL = 7
# The high bits place inserted lesions, and never reach the loss.
HOST, PERIPHERAL = 8, 16

BULGE = (1, 17, 17)
GLAND_REACH = (12, 45, 45)
"""How far, in voxels, a gland may reach beyond the scribbles in it."""


@dataclass(frozen=True, kw_only=True)
class Marks:
    """`flags` is (z, y, x). `absent` is (z, 3): the classes known to be absent from each slice."""

    flags: NDArray[np.uint8]
    absent: Mask


def case_marks(case: Case, labels: Labels, recipe: Recipe, box: Box) -> Marks:
    """Scribble what the recipe wants scribbled, the same way in every run with its seed, and cut out `box`."""
    seed = zlib.crc32(f"{recipe.schedule.seed} {case.name}".encode())
    gland, with_lesion = labels.gland.within(box), labels.lesion.within(box).any(axis=(1, 2))
    whole_gland = case.gland_source is not GlandSource.SCRIBBLES
    absent = np.zeros((box.shape[0], len(Tissue)), dtype=bool)
    absent[:, Tissue.GLAND] = whole_gland & ~gland.any(axis=(1, 2))
    absent[:, Tissue.LESION] = _lesion_free(case, labels, box) & ~with_lesion

    if not whole_gland:
        flags = _drawn_gland_labels(labels.gland, box, with_background=recipe.dense_gland)
    elif recipe.dense_gland:
        flags = np.where(gland, GLAND, BACKGROUND).astype(np.uint8)
        flags[~absent[:, Tissue.LESION] & ~with_lesion] &= ~np.uint8(NOT_LESION)  # the reader skipped these slices
    else:
        healthy = Region.of(labels.gland.mask & ~labels.lesion.within(labels.gland.box), labels.gland.box.start)
        flags = scribble_gland(healthy, seed=seed).within(box) * np.uint8(GLAND)
        if case.annotation is Annotation.SCRIBBLES:  # a circle may have landed in lesion that nobody marked
            flags[~absent[:, Tissue.LESION]] &= ~np.uint8(NOT_LESION)
    strategy = recipe.scribbles if case.annotation is Annotation.MASK else Strategy.NONE
    marked = scribble_lesions(labels.lesion, strategy, seed=seed).within(box)
    if case.gland_source is GlandSource.MODEL:  # which tends to leave out a lesion that bulges from the gland
        flags[ndimage.maximum_filter(marked, size=BULGE) & ~gland] &= ~np.uint8(NOT_LESION)
    flags[marked] = LESION
    if whole_gland:
        flags[gland] |= HOST
        flags[gland & _peripheral_zone(labels).within(box)] |= PERIPHERAL
    return Marks(flags=flags, absent=absent)


def _lesion_free(case: Case, labels: Labels, box: Box) -> Mask:
    if case.annotation is not Annotation.SCRIBBLES:
        return np.ones(box.shape[0], dtype=bool)
    return ~Box((box.start[0], 0, 0), (box.shape[0], 1, 1)).cut(~labels.lesion_free[:, None, None])[:, 0, 0]


def _drawn_gland_labels(scribbles: Region, box: Box, *, with_background: bool) -> NDArray[np.uint8]:
    """A user's gland scribbles, and perhaps background wherever their gland could not reach."""
    flags = np.zeros(box.shape, dtype=np.uint8)
    if with_background and scribbles.voxels:
        reach = scribbles.box.grown(GLAND_REACH)
        flags[~Region(reach, np.ones(reach.shape, dtype=bool)).within(box)] = BACKGROUND
    flags[scribbles.within(box)] = GLAND
    return flags


def _peripheral_zone(labels: Labels) -> Region:
    """The zone mask if there is one, and otherwise the back 9 mm of the gland."""
    if labels.peripheral_zone.voxels:
        return labels.peripheral_zone
    gland = labels.gland
    return Region(gland.box, gland.mask & ~gland.within(gland.box.shifted((0, 9, 0))))
