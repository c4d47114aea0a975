"""A box detector's losses. They and their numbers follow nnDetection's."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from monai.apps.detection.utils.ATSS_matcher import ATSSMatcher
from monai.apps.detection.utils.hard_negative_sampler import HardNegativeSampler
from monai.data.box_utils import box_pair_giou
from monai.losses import DiceCELoss
from torch import Tensor, nn
from torch.nn import functional

from cspca.system.hardware import has_bfloat16
from cspca_training.boxes.network import BOX_CODER, AnchorOutputs
from cspca_training.boxes.patches import PatchBatch
from cspca_training.recipes.sections import Boxes

ANCHORS_A_PATCH = 32
"""At most this many anchors a patch are classified: the matched ones, and about twice as many hard negatives."""
POSITIVE_SHARE = 0.33
FEWEST_NEGATIVES_A_PATCH = 8
NEGATIVE_POOL = 20
"""Hard negatives are drawn from this many times as many of the highest-scoring unmatched anchors."""


class BoxLosses:
    """Cross-entropy on sampled anchors, 1 - generalised IoU on matched ones, and Dice and cross-entropy on voxels."""

    def __init__(self, settings: Boxes, *, patches: int) -> None:
        self._settings = settings
        self._segmentation_loss = DiceCELoss(sigmoid=True, batch=True)
        with _root_logger_kept():
            self._matcher = ATSSMatcher(center_in_gt=False)
            self._sampler = HardNegativeSampler(
                ANCHORS_A_PATCH * patches, POSITIVE_SHARE, FEWEST_NEGATIVES_A_PATCH * patches, NEGATIVE_POOL
            )

    def __call__(self, network: nn.Module, batch: PatchBatch) -> dict[str, Tensor]:
        device = batch.scans.device
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            maps = network(batch.scans)
        outputs = AnchorOutputs(maps, self._settings)
        is_matched, targets = self._match(outputs, batch.boxes)
        logits, labels = outputs.logits.flatten(), is_matched.flatten().float()
        positives, negatives = self._sampler.select_samples_per_img(labels, logits.detach())
        sampled = (positives | negatives).bool()
        anchors = outputs.anchors.expand_as(outputs.codes)
        boxes = BOX_CODER.decode_single(outputs.codes[is_matched], anchors[is_matched])
        return {
            "classification": functional.binary_cross_entropy_with_logits(logits[sampled], labels[sampled]),
            "box overlap": (1 - box_pair_giou(boxes, targets)).sum() / max(len(targets), 1),
            "segmentation": self._segmentation_loss(maps[0].float(), batch.in_cuboid),
        }

    def _match(self, outputs: AnchorOutputs, boxes: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Which anchors (batch, anchors) ATSS gives to a cuboid, and the cuboid (matched, 6) of each of those."""
        is_matched, targets = [], []
        for cuboids in boxes:
            _, matches = self._matcher(cuboids, outputs.anchors, outputs.places, len(self._settings.anchors))
            matches = matches.to(cuboids.device)
            is_matched.append(matches >= 0)
            targets.append(cuboids[matches[matches >= 0]])
        return torch.stack(is_matched), torch.cat(targets)


@contextmanager
def _root_logger_kept() -> Iterator[None]:
    """MONAI logs through the root logger. With no handler that would gain one, and print each of our lines again."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
