"""Augmentation that makes other anatomies. It is drawn for a whole batch at once, and moves scans and marks alike."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from cspca_training.recipe import Recipe
from cspca_training.recipes.sections import Augmentation
from cspca_training.sampling.planes import pixel_positions, resampled, smooth_fields
from cspca_training.sampling.samples import Samples, chance, uniform

WARP_KNOTS = 5


def vary_anatomy(samples: Samples, recipe: Recipe) -> Samples:
    """Cut a patch from each sample. Its pixel at p shows the point rotation · scale · p + shift + warp(p)."""
    scans, settings = samples.scans, recipe.augmentation
    width, pixel_mm = recipe.patch_shape[-1], recipe.view.spacing[0]
    matrix = _draw_rotation(settings, scans) * _draw_scale(settings, scans)
    warp = settings.warp_mm * smooth_fields(2, width, scans, knots=WARP_KNOTS).movedim(1, -1)
    turned = pixel_positions(width, pixel_mm, scans).flatten(0, 1) @ matrix.mT
    positions = turned.view(-1, width, width, 2) + _draw_shift(settings, scans) + warp
    return replace(
        samples,
        scans=resampled(scans, positions, pixel_mm),
        marks=resampled(samples.marks.float(), positions, pixel_mm, mode="nearest").byte(),
    )


def _draw_rotation(settings: Augmentation, like: Tensor) -> Tensor:
    """(batch, 2, 2)."""
    largest = math.radians(settings.rotation_degrees)
    angle = uniform(-largest, largest, (len(like),), like)
    return torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(-1, 2, 2)


def _draw_scale(settings: Augmentation, like: Tensor) -> Tensor:
    """(batch, 1, 2) factors on x and y. A negative one on x mirrors the patch."""
    zoom = uniform(-settings.zoom, settings.zoom, (len(like), 1, 1), like)
    stretch = uniform(-settings.stretch, settings.stretch, (len(like), 1, 2), like)
    scale = (zoom + stretch).exp()
    scale[:, :, 0] *= torch.where(chance(settings.mirror, (len(like), 1), like), -1, 1)
    return scale


def _draw_shift(settings: Augmentation, like: Tensor) -> Tensor:
    """(batch, 1, 1, 2) in millimetres."""
    wanders = chance(settings.wander, (len(like), 1, 1, 1), like)
    return uniform(-1, 1, (len(like), 1, 1, 2), like) * torch.where(wanders, settings.wander_mm, settings.shift_mm)
