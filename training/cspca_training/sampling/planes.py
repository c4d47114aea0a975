"""Positions and smooth random fields in the plane of a square patch. All its slices share them."""

import torch
from torch import Tensor
from torch.nn import functional


def pixel_positions(width: int, pixel_mm: float, like: Tensor) -> Tensor:
    """(width, width, 2): each pixel's x and y, in millimetres from the middle of the patch."""
    steps = (torch.arange(width, device=like.device) - (width - 1) / 2) * pixel_mm
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1)


def smooth_fields(count: int, width: int, like: Tensor, *, knots: int) -> Tensor:
    """(batch, count, width, width) with a spread of about 1, and about `knots` bumps across."""
    coarse = torch.randn((len(like), count, knots, knots), device=like.device)
    # Bicubic interpolation is separable, and as two matrix products it is far faster than `interpolate`.
    identity = torch.eye(knots, device=like.device)[None, None]
    weights = functional.interpolate(identity, (width, knots), mode="bicubic", align_corners=True)[0, 0]
    return weights @ coarse @ weights.T


def resampled(
    planes: Tensor, positions: Tensor, pixel_mm: float, *, mode: str = "bilinear", padding: str = "zeros"
) -> Tensor:
    """Every plane of (batch, ..., y, x) at the same (batch, y, x, 2) positions, in millimetres from its middle."""
    grid = positions * (2 / (planes.shape[-1] * pixel_mm))
    values = functional.grid_sample(planes.flatten(1, -3), grid, mode, padding, align_corners=False)
    return values.unflatten(1, planes.shape[1:-2])
