"""The paper's losses, and the terms that the other recipes add. Logits are (batch, 3 or 4, voxels)."""

from dataclasses import dataclass

import torch
from monai.losses import GeneralizedDiceLoss
from torch import Tensor
from torch.nn import functional

from cspca.imaging.working import Tissue
from cspca_training.recipes.sections import Bounds, Loss, Objective
from cspca_training.train.distributed import mean_over_ranks

HARD_NEGATIVES = 50
IMPOSSIBLE = -1e4
"""A log-probability that counts for nothing in a sum, yet keeps gradients finite."""


@dataclass(frozen=True, kw_only=True)
class Targets:
    """What is known of a batch. All are boolean.

    Attributes:
        allowed: (batch, 3, voxels), the classes that each voxel may be: all three where nothing is known.
        present: (batch, 3), the classes whose size is held between their bounds.
        absent: (batch, 3), the classes whose size is held to zero.
        lesion_free: (batch, voxels), where lesion is known to be absent, and not just presumed to be.
        zone_known: (batch, voxels), the gland of cases that have a zone mask.
        peripheral: (batch, voxels), the peripheral zone within that.
    """

    allowed: Tensor
    present: Tensor
    absent: Tensor
    lesion_free: Tensor
    zone_known: Tensor
    peripheral: Tensor


def loss_terms(logits: Tensor, targets: Targets, settings: Loss) -> dict[str, Tensor]:
    """The weighted terms whose sum is the loss."""
    log_probabilities = logits[:, : len(Tissue)].log_softmax(dim=1)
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
        terms["hard negatives"] = settings.hard_negative_weight * hard_negatives(log_probabilities, targets.lesion_free)
    if logits.shape[1] > len(Tissue):
        terms["peripheral zone"] = settings.zone_weight * zone_cross_entropy(logits[:, len(Tissue)], targets)
    return terms


def partial_cross_entropy(
    log_probabilities: Tensor, allowed: Tensor, weights: tuple[float, ...], *, by_class: bool = False
) -> Tensor:
    """H = Σ w_c · -log S_c over the labelled voxels, divided by their number in the batch, or in each class.

    A voxel with two allowed classes costs -log of their summed probability, and counts as the first of them.
    """
    costs = -log_probabilities.masked_fill(~allowed, IMPOSSIBLE).logsumexp(dim=1)
    background, gland, lesion = allowed.unbind(dim=1)
    members = torch.stack([background & ~(gland & lesion), gland & ~background, lesion & ~background & ~gland])
    counts = mean_over_ranks(members.sum(dim=(1, 2)).to(costs.dtype))
    sums = (members * costs).sum(dim=(1, 2)) / (counts if by_class else counts.sum()).clamp(min=1e-6)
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
        absent[:, tissue] * _negative_log_complement(log_probabilities, tissue).mean(dim=1)
        for tissue in (Tissue.GLAND, Tissue.LESION)
    ]
    return torch.stack(costs).sum(dim=0).mean()


def hard_negatives(log_probabilities: Tensor, lesion_free: Tensor) -> Tensor:
    """The mean of -log(1 - S_lesion) over each sample's worst lesion-free voxels. One peak is a false positive."""
    costs = _negative_log_complement(log_probabilities, Tissue.LESION) * lesion_free
    return costs.topk(min(HARD_NEGATIVES, costs.shape[1]), dim=1, sorted=False).values.mean()


def zone_cross_entropy(logits: Tensor, targets: Targets) -> Tensor:
    """The binary cross-entropy of (batch, voxels) logits for the peripheral zone, averaged where the zone is known."""
    costs = functional.binary_cross_entropy_with_logits(logits, targets.peripheral.to(logits.dtype), reduction="none")
    count = mean_over_ranks(targets.zone_known.sum().to(logits.dtype))
    return (costs * targets.zone_known).sum() / count.clamp(min=1e-6)


def _negative_log_complement(log_probabilities: Tensor, tissue: Tissue) -> Tensor:
    """-log(1 - S_c), from the other two classes, which is exact even where S_c is nearly 1."""
    first, second = (log_probabilities[:, other] for other in Tissue if other is not tissue)
    return -torch.logaddexp(first, second)
