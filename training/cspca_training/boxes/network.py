"""Retina U-Net (Jaeger et al. 2020): a RetinaNet whose feature pyramid goes on to full resolution, to segment too.

Boxes are (z1, y1, x1, z2, y2, x2), between the edges of voxels.
"""

from collections.abc import Sequence

import torch
from monai.apps.detection.networks.retinanet_network import RetinaNetClassificationHead, RetinaNetRegressionHead
from monai.apps.detection.utils.anchor_utils import AnchorGeneratorWithAnchorShape
from monai.apps.detection.utils.box_coder import BoxCoder
from monai.networks.blocks.dynunet_block import UnetBasicBlock
from torch import Tensor, nn

from cspca_training.network.dynunet import kernels_and_strides
from cspca_training.recipe import Recipe
from cspca_training.recipes.sections import Boxes

FIRST_DETECTION_LEVEL = 2
"""The two finest levels of the pyramid serve the segmentation alone."""
NORM = ("instance", {"affine": True})
BOX_CODER = BoxCoder(weights=(1.0,) * 6)


def box_settings(recipe: Recipe) -> Boxes:
    if recipe.boxes is None:
        raise ValueError(f"The recipe {recipe.name} has no [boxes] table.")
    return recipe.boxes


class RetinaUNet(nn.Module):
    """From scans (batch, scans, z, y, x) to a list of maps.

    The first has the logit of lying in a cuboid, for each voxel. Then comes one for each detection level, which holds
    for each anchor shape a logit and six box codes.
    """

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        boxes, filters = box_settings(recipe), recipe.network.filters
        kernels, strides = kernels_and_strides(recipe.network, dimensions=3)
        inputs = (recipe.view.scans, *filters[:-1])
        widths = [*filters[:FIRST_DETECTION_LEVEL], *[boxes.head_filters] * (len(filters) - FIRST_DETECTION_LEVEL)]
        levels = range(len(filters))
        self.encoder = nn.ModuleList(
            UnetBasicBlock(3, inputs[level], filters[level], kernels[level], strides[level], NORM) for level in levels
        )
        self.laterals = nn.ModuleList(nn.Conv3d(filters[level], widths[level], kernel_size=1) for level in levels)
        self.upsamplers = nn.ModuleList(
            nn.ConvTranspose3d(widths[level], widths[level - 1], kernel_size=(z, y, x), stride=(z, y, x))
            for level, (z, y, x) in enumerate(strides[1:], start=1)
        )
        self.segmenter = nn.Conv3d(widths[0], 1, kernel_size=1)
        self.classifier = RetinaNetClassificationHead(boxes.head_filters, len(boxes.anchors), 1, spatial_dims=3)
        self.regressor = RetinaNetRegressionHead(boxes.head_filters, len(boxes.anchors), spatial_dims=3)

    def forward(self, scans: Tensor) -> list[Tensor]:
        pyramid, features = [], scans
        for block, lateral in zip(self.encoder, self.laterals, strict=True):
            features = block(features)
            pyramid.append(lateral(features))
        for level in reversed(range(len(self.upsamplers))):
            pyramid[level] = pyramid[level] + self.upsamplers[level](pyramid[level + 1])
        detecting = pyramid[FIRST_DETECTION_LEVEL:]
        heads = zip(self.classifier(detecting), self.regressor(detecting), strict=True)
        return [self.segmenter(pyramid[0]), *(torch.cat(outputs, dim=1) for outputs in heads)]


class AnchorOutputs:
    """A network's maps as one row an anchor.

    Attributes:
        anchors: (anchors, 6), level by level.
        logits: (batch, anchors).
        codes: (batch, anchors, 6), which `BOX_CODER` turns into boxes.
        places: How many positions each level has. Each has one anchor of every shape.
    """

    def __init__(self, maps: Sequence[Tensor], settings: Boxes) -> None:
        segmentation, *levels = (each.float() for each in maps)
        shapes = len(settings.anchors)
        generator = AnchorGeneratorWithAnchorShape([2**level for level in range(len(levels))], settings.anchors)
        by_place = torch.cat([level.flatten(2) for level in levels], dim=2).transpose(1, 2)
        self.anchors: Tensor = generator(segmentation, levels)[0]
        self.logits = by_place[..., :shapes].flatten(1)
        self.codes = by_place[..., shapes:].reshape(len(by_place), -1, 6)
        self.places = [level[0, 0].numel() for level in levels]
