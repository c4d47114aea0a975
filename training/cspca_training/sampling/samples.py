"""A batch on its way from the bank to the network."""

from dataclasses import dataclass

import torch
from torch import Tensor

PAPER_SHAPE = (20, 96, 96)
CEILINGS = (3.0, 3.5, 5.0)


@dataclass(frozen=True, kw_only=True)
class Samples:
    """Single slices for a 2D network, or volumes for a 3D one.

    Attributes:
        scans: (batch, scans, z, y, x), float32.
        flags: (batch, z, y, x), as in `marks`.
        absent: (batch, 3), the classes known to be absent.
        gland_levels: (batch, scans), each scan's median in the case's gland.
    """

    scans: Tensor
    flags: Tensor
    absent: Tensor
    gland_levels: Tensor


def uniform(low: float, high: float, shape: tuple[int, ...], like: Tensor) -> Tensor:
    return torch.empty(shape, device=like.device).uniform_(low, high)


def chance(probability: float, shape: tuple[int, ...], like: Tensor) -> Tensor:
    return torch.rand(shape, device=like.device) < probability
