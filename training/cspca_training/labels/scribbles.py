"""Scribbles from whole masks, as in the paper's section 2.3 and appendix F. Pixels are 1 mm wide."""

from functools import cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from cspca.imaging.components import components
from cspca.imaging.geometry import Mask, Region, union
from cspca_training.recipe import Strategy

RADIUS = 3
EROSION_AREAS = {Strategy.EROSION_10: 29, Strategy.EROSION_14: 36}
"""The area to erode down to: that of a 3 mm circle, and the one that marks as much as the circles do."""


def scribble_lesions(lesions: Region, strategy: Strategy, *, seed: int) -> Region:
    """One scribble on each slice of each lesion."""
    if strategy is Strategy.NONE:
        return lesions
    generator = torch.Generator().manual_seed(seed)
    scribbles = []
    for lesion in components(lesions):
        box = lesion.box.grown((0, RADIUS, RADIUS))
        scribbles.append(Region.of(_scribble_slices(lesion.within(box), strategy, generator), box.start))
    return union(scribbles)


def scribble_gland(gland: Region, *, seed: int) -> Region:
    """One random valid circle on each slice of the gland."""
    if not gland.voxels:
        return gland
    circles = valid_circles(torch.from_numpy(gland.mask), generator=torch.Generator().manual_seed(seed))
    return Region.of(circles.numpy(), gland.box.start)


def valid_circles(
    masks: Tensor, *, preference: Tensor | None = None, generator: torch.Generator | None = None
) -> Tensor:
    """In each of (n, y, x) masks, the largest circle of radius up to 3 that fits, at random among the places it does.

    `preference`, from 0 to below 1, chooses among those places instead.
    """
    discs = _discs(RADIUS, masks.device)
    covered = functional.conv2d(masks[:, None].float(), discs, padding=RADIUS)
    fitting = (covered > discs.sum(dim=(2, 3), keepdim=True).transpose(0, 1) - 0.5).sum(dim=1)
    if preference is None:
        preference = torch.rand(masks.shape, generator=generator, device=masks.device)
    centres = _highest(fitting + preference / 2)
    radii = (fitting * centres).amax(dim=(1, 2)) - 1
    return _circles(centres, radii.clamp(min=0)) & masks


def within_reach(masks: Tensor, radius: int) -> Tensor:
    """The pixels no farther than `radius` from those of each of (n, y, x) masks."""
    widest = _discs(radius, masks.device)[-1:]
    return functional.conv2d(masks[:, None].float(), widest, padding=radius)[:, 0] > 0.5


def _scribble_slices(masks: Mask, strategy: Strategy, generator: torch.Generator) -> Mask:
    if strategy in EROSION_AREAS:
        return np.stack([_eroded(mask, EROSION_AREAS[strategy]) for mask in masks])
    if strategy is Strategy.RANDOM_VALID:
        return valid_circles(torch.from_numpy(masks), generator=generator).numpy()
    distance = torch.from_numpy(np.stack([ndimage.distance_transform_edt(mask) for mask in masks]))
    if strategy is Strategy.CENTER_DISTANCE:
        return valid_circles(torch.from_numpy(masks), preference=distance / (distance.max() + 1)).numpy()
    # The highest ratio to an exponential variate is a draw in proportion to the distance.
    centres = _highest(distance / torch.empty_like(distance).exponential_(generator=generator))
    return within_reach(centres, RADIUS).numpy()


def _eroded(mask: Mask, area: int) -> Mask:
    while mask.sum() > area and (smaller := ndimage.binary_erosion(mask)).any():
        mask = smaller
    return mask


def _highest(scores: Tensor) -> Tensor:
    """Masks (n, y, x) of the one highest pixel in each of `scores`."""
    pixels = torch.arange(scores[0].numel(), device=scores.device).view_as(scores[0])
    return pixels == scores.flatten(1).argmax(dim=1)[:, None, None]


def _circles(centres: Tensor, radii: Tensor) -> Tensor:
    """Discs of (n,) radii about the one pixel in each of (n, y, x) masks."""
    every = functional.conv2d(centres[:, None].float(), _discs(RADIUS, centres.device), padding=RADIUS)
    return every[torch.arange(len(radii), device=radii.device), radii] > 0.5


@cache
def _discs(largest: int, device: torch.device) -> Tensor:
    """Kernels (largest + 1, 1, width, width) of the discs of radius 0 to `largest`."""
    offsets = torch.arange(-largest, largest + 1, device=device)
    radii = torch.arange(largest + 1, device=device).view(-1, 1, 1, 1)
    return (offsets[:, None] ** 2 + offsets**2 <= radii**2).float()
