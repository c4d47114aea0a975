"""What the training loop needs of a box detector. The losses and their numbers follow nnDetection's."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from monai.apps.detection.utils.ATSS_matcher import ATSSMatcher
from monai.apps.detection.utils.hard_negative_sampler import HardNegativeSampler
from monai.data.box_utils import box_pair_giou
from monai.losses import DiceCELoss
from torch import Tensor, nn
from torch.nn import functional

from cspca.errors import InputError
from cspca.model.view import Framing
from cspca.system.hardware import has_bfloat16
from cspca_training.boxes.cuboids import is_scribbled
from cspca_training.boxes.network import BOX_CODER, AnchorOutputs, RetinaUNet, box_settings
from cspca_training.boxes.patches import PatchBatch, PatchSampler
from cspca_training.dataset import Case, Dataset
from cspca_training.recipe import Recipe, Strategy
from cspca_training.recipes.sections import Boxes
from cspca_training.train.fitting.learner import Learner

ANCHORS_A_PATCH = 32
"""At most this many anchors a patch are classified: the matched ones, and about twice as many hard negatives."""
POSITIVE_SHARE = 0.33
FEWEST_NEGATIVES_A_PATCH = 8
NEGATIVE_POOL = 20
"""Hard negatives are drawn from this many times as many of the highest-scoring unmatched anchors."""
MATCHER = ATSSMatcher(num_candidates=4, center_in_gt=False)
SEGMENTATION_LOSS = DiceCELoss(sigmoid=True, batch=True)


def box_learner(
    dataset: Dataset, cases: Sequence[Case], recipe: Recipe, device: torch.device, *, batch: int
) -> Learner[PatchBatch]:
    """A new Retina U-Net, with its patches and losses."""
    check_box_recipe(recipe, dataset)
    return Learner(
        network=RetinaUNet(recipe).to(device),
        draw=PatchSampler(dataset, cases, recipe, device, size=batch).draw,
        loss_terms=partial(box_losses, settings=box_settings(recipe)),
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


def box_losses(network: nn.Module, batch: PatchBatch, *, settings: Boxes) -> dict[str, Tensor]:
    """Cross-entropy on sampled anchors, 1 - generalised IoU on matched ones, and Dice and cross-entropy on voxels."""
    device = batch.scans.device
    with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
        maps = network(batch.scans)
    outputs = AnchorOutputs(maps, settings)
    is_matched, targets = _match(outputs, batch.boxes, shapes=len(settings.anchors))
    logits, labels = outputs.logits.flatten(), is_matched.flatten().float()
    patches = len(batch.boxes)
    sampler = HardNegativeSampler(
        ANCHORS_A_PATCH * patches, POSITIVE_SHARE, min_neg=FEWEST_NEGATIVES_A_PATCH * patches, pool_size=NEGATIVE_POOL
    )
    positives, negatives = sampler.select_samples_per_img(labels, logits.detach())
    sampled = (positives | negatives).bool()
    boxes = BOX_CODER.decode_single(outputs.codes[is_matched], outputs.anchors.expand(patches, -1, -1)[is_matched])
    return {
        "classification": functional.binary_cross_entropy_with_logits(logits[sampled], labels[sampled]),
        "box overlap": (1 - box_pair_giou(boxes, targets)).sum() / max(len(targets), 1),
        "segmentation": SEGMENTATION_LOSS(maps[0].float(), batch.in_cuboid),
    }


def _match(outputs: AnchorOutputs, boxes: Sequence[Tensor], *, shapes: int) -> tuple[Tensor, Tensor]:
    """Which anchors (batch, anchors) ATSS gives to a cuboid, and the cuboid (matched, 6) of each of those."""
    is_matched, targets = [], []
    for cuboids in boxes:
        _, matches = MATCHER(cuboids, outputs.anchors, outputs.places, shapes)
        matches = matches.to(cuboids.device)
        is_matched.append(matches >= 0)
        targets.append(cuboids[matches[matches >= 0]])
    return torch.stack(is_matched), torch.cat(targets)
