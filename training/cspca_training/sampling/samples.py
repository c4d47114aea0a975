"""A batch on its way from the bank to the network."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class Samples:
    """Stacks of slices: those that the network predicts, and their neighbours on both sides.

    Attributes:
        scans: (batch, scans, z, y, x), float32.
        marks: (batch, z, y, x), as in `labels.classes`.
        absent: (batch, 3), the classes known to be absent from the predicted slices.
        outlined: (batch,), whether a sample's lesions are marked whole.
        gland_levels: (batch, scans), each scan's median in the case's gland.
    """

    scans: Tensor
    marks: Tensor
    absent: Tensor
    outlined: Tensor
    gland_levels: Tensor


def uniform(low: float, high: float, shape: tuple[int, ...], like: Tensor) -> Tensor:
    return torch.empty(shape, device=like.device).uniform_(low, high)


def chance(probability: float, shape: tuple[int, ...], like: Tensor) -> Tensor:
    return torch.rand(shape, device=like.device) < probability
