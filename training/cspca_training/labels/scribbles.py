"""Scribbles from whole masks, as in the paper's section 2.3 and appendix F."""

from functools import cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from cspca.imaging.components import components
from cspca.imaging.geometry import Mask, Region, union
from cspca_training.recipe import Strategy

RADIUS_MM = 3.0
EROSION_AREAS_MM2 = {Strategy.EROSION_10: 29, Strategy.EROSION_14: 36}
"""The area to erode down to: that of a 3 mm circle, and the one that marks as much as the circles do."""


def scribble_lesions(lesions: Region, strategy: Strategy, *, seed: int, pixel_mm: float = 1.0) -> Region:
    """One scribble on each slice of each lesion."""
    if strategy is Strategy.NONE:
        return lesions
    generator, radius = torch.Generator().manual_seed(seed), _radius(pixel_mm)
    scribbles = []
    for lesion in components(lesions):
        box = lesion.box.grown((0, radius, radius))
        scribbles.append(Region.of(_scribble_slices(lesion.within(box), strategy, generator, pixel_mm), box.start))
    return union(scribbles)


def scribble_gland(gland: Region, *, seed: int, pixel_mm: float = 1.0) -> Region:
    """One random valid circle on each slice of the gland."""
    if not gland.voxels:
        return gland
    generator = torch.Generator().manual_seed(seed)
    circles = valid_circles(torch.from_numpy(gland.mask), pixel_mm=pixel_mm, generator=generator)
    return Region.of(circles.numpy(), gland.box.start)


def valid_circles(
    masks: Tensor, *, pixel_mm: float = 1.0, preference: Tensor | None = None, generator: torch.Generator | None = None
) -> Tensor:
    """In each of (n, y, x) masks, the largest circle of up to 3 mm radius that fits, at a random place where it does.

    `preference`, from 0 to below 1, chooses among those places instead.
    """
    largest = _radius(pixel_mm)
    discs = _discs(largest, masks.device)
    covered = functional.conv2d(masks[:, None].float(), discs, padding=largest)
    areas = discs.sum(dim=(2, 3), keepdim=True).transpose(0, 1)
    fitting_discs = (covered > areas - 0.5).sum(dim=1).flatten(1)
    if preference is None:
        preference = torch.rand(masks.shape, generator=generator, device=masks.device)
    centres = (fitting_discs + preference.flatten(1) / 2).argmax(dim=1)
    radii = fitting_discs.gather(1, centres[:, None])[:, 0] - 1
    return _circles(centres, radii.clamp(min=0), masks.shape[1:]) & masks


def _radius(pixel_mm: float) -> int:
    return round(RADIUS_MM / pixel_mm)


def _scribble_slices(masks: Mask, strategy: Strategy, generator: torch.Generator, pixel_mm: float) -> Mask:
    if strategy in EROSION_AREAS_MM2:
        return np.stack([_eroded(mask, EROSION_AREAS_MM2[strategy] / pixel_mm**2) for mask in masks])
    if strategy is Strategy.RANDOM_VALID:
        return valid_circles(torch.from_numpy(masks), pixel_mm=pixel_mm, generator=generator).numpy()
    distance = torch.from_numpy(np.stack([ndimage.distance_transform_edt(mask) for mask in masks]))
    if strategy is Strategy.CENTER_DISTANCE:
        preference = distance / (distance.max() + 1)
        return valid_circles(torch.from_numpy(masks), pixel_mm=pixel_mm, preference=preference).numpy()
    # The highest ratio to an exponential variate is a draw in proportion to the distance.
    centres = (distance / torch.empty_like(distance).exponential_(generator=generator)).flatten(1).argmax(dim=1)
    return _circles(centres, torch.full_like(centres, _radius(pixel_mm)), masks.shape[1:]).numpy()


def _eroded(mask: Mask, area: float) -> Mask:
    while mask.sum() > area:
        smaller = ndimage.binary_erosion(mask)
        if not smaller.any():
            break
        mask = smaller
    return mask


def _circles(centres: Tensor, radii: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Discs (n, y, x) of (n,) radii, about (n,) indices into the flattened slice."""
    height, width = shape
    down = torch.arange(height, device=centres.device) - (centres // width)[:, None]
    across = torch.arange(width, device=centres.device) - (centres % width)[:, None]
    return across.square()[:, None, :] <= (radii.square()[:, None] - down.square())[:, :, None]


@cache
def _discs(largest: int, device: torch.device) -> Tensor:
    """Kernels (largest + 1, 1, width, width) of the discs of radius 0 to `largest`."""
    offsets = torch.arange(-largest, largest + 1, device=device)
    radii = torch.arange(largest + 1, device=device).view(-1, 1, 1, 1)
    return (offsets[:, None] ** 2 + offsets**2 <= radii**2).float()
