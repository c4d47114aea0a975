"""What the training loop needs of a box detector."""

import math
from collections.abc import Sequence

import torch

from cspca.errors import InputError
from cspca.model.view import Framing
from cspca_training.boxes.cuboids import is_scribbled
from cspca_training.boxes.losses import BoxLosses
from cspca_training.boxes.network import RetinaUNet, box_settings
from cspca_training.boxes.patches import PatchBatch, PatchSampler
from cspca_training.dataset import Case, Dataset
from cspca_training.recipe import Recipe, Strategy
from cspca_training.train.fitting.learner import Learner


def box_learner(
    dataset: Dataset, cases: Sequence[Case], recipe: Recipe, device: torch.device, *, batch: int
) -> Learner[PatchBatch]:
    """A new Retina U-Net, with its patches and losses."""
    check_box_recipe(recipe, dataset)
    return Learner(
        network=RetinaUNet(recipe).to(device),
        draw=PatchSampler(dataset, cases, recipe, device, size=batch).draw,
        loss_terms=BoxLosses(box_settings(recipe), patches=batch),
        samples=len(cases),
        static=False,
    )


def check_box_recipe(recipe: Recipe, dataset: Dataset) -> None:
    """Refuse what a box detector cannot be trained with."""
    if recipe.view.framing is not Framing.CENTRAL or recipe.view.dimensions != 3:
        raise InputError(
            f'{recipe.name} is a box detector, so it needs view.framing = "central" and view.dimensions = 3.'
        )
    patch, crop = box_settings(recipe).patch, recipe.patch_shape
    strides = (math.prod(recipe.network.slice_strides), *[math.prod(recipe.network.strides)] * 2)
    if any(length % stride or length > most for length, stride, most in zip(patch, strides, crop, strict=True)):
        raise InputError(
            f"The boxes.patch {list(patch)} of {recipe.name} does not fit its network: "
            f"give multiples of {list(strides)}, up to {list(crop)}."
        )
    scribbled = [case.name for case in dataset.cases if is_scribbled(case)]
    if scribbled and recipe.scribbles is Strategy.NONE:
        raise InputError(
            f"{recipe.name} needs whole masks, but {scribbled[0]} is only scribbled: use paper-boxes-weak."
        )
