"""All that the training loop knows of a recipe's task: a network, its batches and its loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from cspca.system.hardware import has_bfloat16
from cspca_training.dataset import Case, Dataset
from cspca_training.network.dynunet import build_network
from cspca_training.network.losses import loss_terms
from cspca_training.recipe import Recipe
from cspca_training.sampling.bank import Bank
from cspca_training.sampling.sampler import Batch, Sampler

AnyBatch = TypeVar("AnyBatch")


@dataclass(frozen=True, kw_only=True)
class Learner(Generic[AnyBatch]):
    """A network, and what it learns from.

    Attributes:
        draw: Gives this process's share of the next batch.
        loss_terms: Runs a network on a batch, and gives the named terms whose sum is the loss.
        samples: How many draws make an epoch.
        static: Whether a step has fixed shapes and never waits for the device, so that a CUDA graph can hold it.
        mix: What a batch is made of, for the log.
    """

    network: nn.Module
    draw: Callable[[], AnyBatch]
    loss_terms: Callable[[nn.Module, AnyBatch], dict[str, Tensor]]
    samples: int
    static: bool
    mix: str | None = None


def segmentation_learner(
    dataset: Dataset,
    cases: Sequence[Case],
    recipe: Recipe,
    device: torch.device,
    *,
    batch: int,
    scratch: Path | None = None,
) -> Learner[Batch]:
    """The recipe's U-Net, newly initialised. It runs in bfloat16 where that is native, and its loss in float32.

    Samples that do not fit on the device are streamed from a file in `scratch`.
    """
    bank = Bank.load(dataset, cases, recipe, device, scratch=scratch)
    sampler = Sampler(bank, recipe, size=batch)
    bfloat16 = has_bfloat16(device)

    def terms(network: nn.Module, drawn: Batch) -> dict[str, Tensor]:
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16, cache_enabled=False):
            logits = network(drawn.inputs)
        logits = logits.to(torch.float32, memory_format=torch.contiguous_format).flatten(2)
        return loss_terms(logits, drawn.targets, recipe.loss)

    return Learner(
        network=build_network(recipe).to(device),
        draw=sampler.draw,
        loss_terms=terms,
        samples=len(bank),
        static=not bank.streams,
        mix=str(sampler.mix),
    )
