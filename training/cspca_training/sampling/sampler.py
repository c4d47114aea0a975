"""Balanced batches. Shapes are static and nothing waits for the device, so a CUDA graph can hold all of it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cspca.imaging.working import Tissue
from cspca.model.network import channels_last
from cspca_training.labels import classes as marks
from cspca_training.labels.scribbles import within_reach
from cspca_training.network.losses import Targets
from cspca_training.recipe import Recipe, Strategy
from cspca_training.sampling.augmentation import crop_centre, vary_anatomy, vary_scanner
from cspca_training.sampling.bank import Bank
from cspca_training.sampling.insertion import insert_findings
from cspca_training.sampling.samples import Samples

GLAND_SHARE = 0.65
"""With insertion, the share of lesion-free samples that show the gland."""


@dataclass(frozen=True, kw_only=True)
class Batch:
    inputs: Tensor
    targets: Targets


class Sampler:
    """Draws samples with and without a lesion equally often. With insertion, some of the lesions are simulated."""

    def __init__(self, bank: Bank, recipe: Recipe, *, size: int) -> None:
        self._bank, self._recipe, self._size = bank, recipe, size
        shares = [(bank.positive, 1.0), (~bank.positive, 1.0)]
        self._insertion_chance = 0.0
        # Without a lesion-free gland to insert in, nothing would hold scores down, and all would drift towards 1.
        self._beside_scribbles = not bank.host.any()
        if recipe.insertion and self._beside_scribbles:
            shares, self._insertion_chance = [(bank.positive, 4.0), (~bank.positive, 1.0)], 0.5
        elif recipe.insertion:
            inserted = recipe.insertion.even_at / (recipe.insertion.even_at + bank.positive_cases)
            others = ~bank.positive & ~bank.host
            shares = [(bank.positive, 1 - inserted), (bank.host, inserted + GLAND_SHARE), (others, 1 - GLAND_SHARE)]
            self._insertion_chance = inserted / (inserted + GLAND_SHARE)
        weights = torch.stack([group.double() * share / group.sum().clamp(min=1) for group, share in shares]).sum(dim=0)
        self._cumulative = (weights.cumsum(dim=0) / weights.sum()).to(bank.scans.device)

    def draw(self) -> Batch:
        recipe, samples = self._recipe, self._gather()
        samples = vary_anatomy(samples) if recipe.augment else crop_centre(samples)
        if recipe.insertion:
            samples = insert_findings(
                samples,
                lesion_chance=self._insertion_chance,
                look_alike_chance=recipe.insertion.look_alike_share,
                scribble=recipe.scribbles is not Strategy.NONE,
                beside_scribbles=self._beside_scribbles,
            )
        if recipe.augment:
            samples = vary_scanner(samples)
        inputs = samples.scans if recipe.view.dimensions == 3 else samples.scans[:, :, 0]
        return Batch(inputs=channels_last(inputs), targets=self._targets(samples))

    def _gather(self) -> Samples:
        bank, device = self._bank, self._cumulative.device
        chosen = torch.searchsorted(self._cumulative, torch.rand(self._size, dtype=torch.float64, device=device))
        scans, flags, absent, levels = (
            stack.index_select(0, chosen.clamp(max=len(bank) - 1))
            for stack in (bank.scans, bank.flags, bank.absent, bank.gland_levels)
        )
        scans = scans.transpose(1, 2).to(torch.float32, memory_format=torch.contiguous_format)
        return Samples(scans=scans, flags=flags, absent=absent, gland_levels=levels)

    def _targets(self, samples: Samples) -> Targets:
        labels = samples.flags & marks.LABEL
        lesion, gland = labels == marks.LESION, labels == marks.GLAND
        in_gland = gland | (labels == marks.NOT_BACKGROUND)
        if self._recipe.dense_gland and self._recipe.scribble_reach_mm:
            near = within_reach(lesion.flatten(0, 1), self._recipe.scribble_reach_mm).view_as(lesion)
            labels = labels.masked_fill(near & gland, marks.NOT_BACKGROUND)
        present = torch.stack([torch.zeros_like(gland), in_gland, lesion], dim=1).flatten(2).any(dim=2)
        allowed = torch.stack([labels & (1 << tissue) == 0 for tissue in Tissue], dim=1).flatten(2)
        return Targets(allowed=allowed, present=present, absent=samples.absent & ~present)
