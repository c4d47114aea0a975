"""The paper's losses, and the two terms that the default recipe adds.

Logits are (batch, 3, voxels). `allowed`, of the same shape, says which classes each voxel may be: one class where it
is labelled, all three where it is not. `present` and `absent` are (batch, 3); a class that is neither is unknown.
"""

from dataclasses import dataclass

import torch
from monai.losses import GeneralizedDiceLoss
from torch import Tensor

from cspca.imaging.working import Tissue
from cspca_training.recipe import Bounds, Loss, Objective
from cspca_training.train.distributed import mean_over_ranks

HARD_NEGATIVES = 50
IMPOSSIBLE = -1e4
"""A log-probability that counts for nothing in a sum, yet keeps gradients finite."""


@dataclass(frozen=True, kw_only=True)
class Targets:
    allowed: Tensor
    present: Tensor
    absent: Tensor


def loss_terms(logits: Tensor, targets: Targets, settings: Loss) -> dict[str, Tensor]:
    """The weighted terms whose sum is the loss."""
    log_probabilities = logits.log_softmax(dim=1)
    terms = {
        "cross-entropy": partial_cross_entropy(
            log_probabilities, targets.allowed, settings.class_weights, by_class=settings.average_by_class
        )
    }
    match settings.objective:
        case Objective.SUPERVISED:
            terms["generalised Dice"] = GeneralizedDiceLoss()(log_probabilities.exp(), targets.allowed.to(logits.dtype))
        case Objective.PARTIAL_CE:
            terms["negative cross-entropy"] = negative_cross_entropy(log_probabilities, targets.absent)
        case Objective.SIZE:
            bounds = {Tissue.GLAND: settings.gland_bounds, Tissue.LESION: settings.lesion_bounds}
            penalty = size_constraint(log_probabilities.exp(), targets, bounds)
            terms["size constraint"] = settings.constraint_weight * penalty
    if settings.hard_negative_weight:
        terms["hard negatives"] = settings.hard_negative_weight * hard_negatives(log_probabilities, targets.allowed)
    return terms


def partial_cross_entropy(
    log_probabilities: Tensor, allowed: Tensor, weights: tuple[float, ...], *, by_class: bool = False
) -> Tensor:
    """H = Σ w_c · -log S_c over the labelled voxels, divided by their number in the batch, or in each class.

    A voxel with two allowed classes costs -log of their summed probability, and counts as the first of them.
    """
    surprise = -log_probabilities.masked_fill(~allowed, IMPOSSIBLE).logsumexp(dim=1)
    background, gland, lesion = allowed.unbind(dim=1)
    members = torch.stack([background & ~(gland & lesion), gland & ~background, lesion & ~background & ~gland])
    counts = mean_over_ranks(members.sum(dim=(1, 2)).to(surprise.dtype))
    sums = (members * surprise).sum(dim=(1, 2)) / (counts if by_class else counts.sum()).clamp(min=1e-6)
    return torch.stack([weight * sums[tissue] for tissue, weight in zip(Tissue, weights, strict=True)]).sum()


def size_penalty(size: Tensor, lower: Tensor | float, upper: Tensor | float) -> Tensor:
    """The paper's equation 1: C(V) = (V - a)² below a, (V - b)² above b, and 0 between."""
    return (lower - size).relu().square() + (size - upper).relu().square()


def size_constraint(probabilities: Tensor, targets: Targets, bounds: dict[Tissue, Bounds | None]) -> Tensor:
    """C(Σ S_c) for each class, summed, and averaged over the batch.

    An absent class is bound to [0, 0], a present one to its bounds or else [1, all voxels], an unknown one to nothing.
    """
    sizes = probabilities.sum(dim=2)
    penalties = [
        targets.present[:, tissue] * size_penalty(sizes[:, tissue], *(limits or (1, probabilities.shape[2])))
        + targets.absent[:, tissue] * size_penalty(sizes[:, tissue], 0, 0)
        for tissue, limits in bounds.items()
    ]
    return torch.stack(penalties).sum(dim=0).mean()


def negative_cross_entropy(log_probabilities: Tensor, absent: Tensor) -> Tensor:
    """-log(1 - S_c) for each class that is absent from a sample, averaged over voxels and the batch."""
    costs = [
        absent[:, tissue] * _surprise_of_not(log_probabilities, tissue).mean(dim=1)
        for tissue in (Tissue.GLAND, Tissue.LESION)
    ]
    return torch.stack(costs).sum(dim=0).mean()


def hard_negatives(log_probabilities: Tensor, allowed: Tensor) -> Tensor:
    """The mean of -log(1 - S_lesion) over each sample's worst voxels. One false peak is a false positive."""
    costs = _surprise_of_not(log_probabilities, Tissue.LESION) * ~allowed[:, Tissue.LESION]
    return costs.topk(min(HARD_NEGATIVES, costs.shape[1]), dim=1, sorted=False).values.mean()


def _surprise_of_not(log_probabilities: Tensor, tissue: Tissue) -> Tensor:
    first, second = (log_probabilities[:, other] for other in Tissue if other is not tissue)
    return -torch.logaddexp(first, second)
