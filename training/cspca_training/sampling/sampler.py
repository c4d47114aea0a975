"""Drawing batches. Shapes are static and nothing waits for the device, so a CUDA graph can hold all of it."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cspca.model.network import channels_last
from cspca_training.labels import classes
from cspca_training.network.losses import Targets
from cspca_training.recipe import Recipe, Strategy
from cspca_training.sampling.anatomy import vary_anatomy
from cspca_training.sampling.bank import Bank
from cspca_training.sampling.insertion import insert_benign_findings, insert_lesions
from cspca_training.sampling.mix import Mix
from cspca_training.sampling.samples import Samples, chance
from cspca_training.sampling.scanner import vary_scanner

SIMULATED_LESION, BENIGN_FINDING = 0, 1
"""The places of these kinds in a `Mix`."""


@dataclass(frozen=True, kw_only=True)
class Batch:
    inputs: Tensor
    targets: Targets

    @classmethod
    def of(cls, samples: Samples, recipe: Recipe) -> Self:
        return cls(inputs=_network_input(samples, recipe), targets=_targets(samples, recipe))


class Sampler:
    """Draws batches of `size` samples from a bank. Each holds every kind of sample in its share of the `mix`."""

    def __init__(self, bank: Bank, recipe: Recipe, *, size: int) -> None:
        self._bank, self._recipe, self._size = bank, recipe, size
        catalogue = bank.catalogue
        paintable = catalogue.has_room & catalogue.lesion_free
        # With no lesion-free gland to paint in, findings go beside real scribbles.
        self._beside_scribbles = not paintable.any()
        if self._beside_scribbles:
            paintable = catalogue.has_room & catalogue.with_lesion
        other = ~catalogue.healthy & ~catalogue.with_lesion
        pools = [
            kind.nonzero()[:, 0] for kind in (paintable, paintable, catalogue.healthy, catalogue.with_lesion, other)
        ]
        sizes = torch.tensor([len(pool) for pool in pools])
        wanted = Mix.of(
            recipe.insertion,
            positive_exams=bank.positive_exams,
            healthy=int(catalogue.healthy.sum()),
            other=int(other.sum()),
        )
        self.mix = wanted.among((sizes > 0).tolist())

        device = catalogue.rows.device
        self._pools, self._pool_sizes = torch.cat(pools).to(device), sizes.to(device)
        self._pool_starts = (sizes.cumsum(dim=0) - sizes).to(device)
        last_kind = max(kind for kind, share in enumerate(self.mix.shares) if share)
        self._boundaries = torch.tensor(self.mix.shares).cumsum(dim=0)[:last_kind].to(device)

    def draw(self) -> Batch:
        recipe, kinds = self._recipe, self._draw_kinds()
        places = (torch.rand(self._size, device=kinds.device) * self._pool_sizes[kinds]).long()
        samples = self._bank.gather(self._pools[self._pool_starts[kinds] + places])
        if recipe.augment:
            samples = vary_anatomy(samples, recipe)
        self._insert_findings(samples, kinds.to(self._bank.device))
        if recipe.augment:
            samples = vary_scanner(samples, recipe)
        return Batch.of(samples, recipe)

    def _draw_kinds(self) -> Tensor:
        """(size,) places in the mix, in order. Evenly spaced draws keep each kind within one sample of its share."""
        device = self._boundaries.device
        draws = (torch.arange(self._size, device=device) + torch.rand((), device=device)) / self._size
        return (draws[:, None] >= self._boundaries).sum(dim=1)

    def _insert_findings(self, samples: Samples, kinds: Tensor) -> None:
        mix, view, beside_scribbles = self.mix, self._recipe.view, self._beside_scribbles
        with_lesion = kinds == SIMULATED_LESION
        if mix.benign_findings:
            chosen = (kinds == BENIGN_FINDING) | (with_lesion & chance(mix.benign_chance, kinds.shape, kinds))
            most = math.ceil(self._size * (mix.simulated_lesions + mix.benign_findings))
            insert_benign_findings(samples, chosen[:most], view, beside_scribbles=beside_scribbles)
        if mix.simulated_lesions:
            most = math.ceil(self._size * mix.simulated_lesions)
            outlined = self._recipe.scribbles is Strategy.NONE
            insert_lesions(samples, with_lesion[:most], view, beside_scribbles=beside_scribbles, outlined=outlined)


def _network_input(samples: Samples, recipe: Recipe) -> Tensor:
    """The scans of each neighbouring slice as further channels, in the order of `View.channels`."""
    depth, view = recipe.patch_shape[0], recipe.view
    channels = torch.cat(
        [samples.scans[:, :, first : first + depth] for first in range(1 + 2 * view.neighbours)], dim=1
    )
    return channels_last(channels if view.dimensions == 3 else channels[:, :, 0])


def _targets(samples: Samples, recipe: Recipe) -> Targets:
    marks = samples.marks.narrow(1, recipe.view.neighbours, recipe.patch_shape[0]).flatten(1)
    has_gland = (marks & classes.IN_GLAND > 0).any(dim=1)
    # An outline says how large its lesion is, which may well be beyond the bounds.
    has_scribble = (marks & classes.LESION > 0).any(dim=1) & ~samples.outlined
    present = torch.stack([torch.zeros_like(has_gland), has_gland, has_scribble], dim=1)
    return Targets(
        allowed=classes.allowed_classes(marks),
        present=present,
        absent=samples.absent & ~present,
        lesion_free=marks & classes.KNOWN_NOT_LESION > 0,
        zone_known=marks & classes.ZONE_KNOWN > 0,
        peripheral=marks & classes.PERIPHERAL > 0,
    )
