"""A trained box detector, which predicts the cases of a prepared data set.

RUN/model/box-detector.json      `BoxModel`
RUN/model/fold-<k>.safetensors   each fold's weights
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from monai.apps.detection.utils.box_selector import BoxSelector
from monai.inferers import sliding_window_inference
from msgspec import Struct

from cspca.imaging.geometry import Box
from cspca.imaging.resampling import resample_region
from cspca.imaging.working import WorkingExam
from cspca.model.manifest import BOX_DETECTOR_NAME
from cspca.pipeline.normalisation import central_box
from cspca.system.storage import read_versioned
from cspca_training.boxes.cuboids import central_scans
from cspca_training.boxes.network import BOX_CODER, AnchorOutputs, RetinaUNet, box_settings
from cspca_training.evaluation.box_maps import box_detections
from cspca_training.evaluation.matching import Detection
from cspca_training.network.export import restore_weights
from cspca_training.recipe import Recipe

FORMAT_VERSION = 1
WINDOW_OVERLAP = 0.5
SELECTOR = BoxSelector(score_thresh=0.05, topk_candidates_per_level=500, nms_thresh=0.1, detections_per_img=20)


class BoxModel(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    recipe: Recipe
    folds: tuple[int, ...]


def read_box_model(folder: Path) -> BoxModel:
    return read_versioned(folder / BOX_DETECTOR_NAME, BoxModel, newest=FORMAT_VERSION)


def weights_path(folder: Path, fold: int) -> Path:
    return folder / f"fold-{fold}.safetensors"


@dataclass(frozen=True, repr=False)
class BoxDetector:
    """One fold's network, or several, whose outputs are averaged anchor by anchor."""

    recipe: Recipe
    networks: Sequence[RetinaUNet]
    device: torch.device

    @classmethod
    def load(cls, folder: Path, *, device: torch.device, fold: int | None = None) -> Self:
        model = read_box_model(folder)
        folds = model.folds if fold is None else [fold]
        return cls.of(model.recipe, [weights_path(folder, each) for each in folds], device=device)

    @classmethod
    def of(cls, recipe: Recipe, weights: Sequence[Path], *, device: torch.device) -> Self:
        networks = []
        for path in weights:
            network = RetinaUNet(recipe)
            restore_weights(network, safetensors.torch.load_file(path))
            networks.append(network.to(device).eval())
        return cls(recipe, networks, device)

    def detect(self, exam: WorkingExam) -> list[Detection]:
        """The candidates in an exam that is at the recipe's spacing, on the T2's own grid."""
        window = central_box(exam)
        detections = []
        for found in box_detections(self._scored_boxes(exam), window.shape):
            region = resample_region(found.region.shifted(window.start), exam.grid, exam.native)
            if region.voxels:
                detections.append(Detection(region, found.score))
        return detections

    @torch.no_grad()
    def _scored_boxes(self, exam: WorkingExam) -> list[tuple[float, Box]]:
        """The networks look through windows of the size that they trained on, since they normalise each input whole."""
        settings = box_settings(self.recipe)
        scans = torch.from_numpy(central_scans(exam, self.recipe.view))[None].to(self.device)
        maps = sliding_window_inference(scans, settings.patch, 1, self._mean_maps, WINDOW_OVERLAP, mode="gaussian")
        outputs = AnchorOutputs(list(maps), settings)
        boxes = BOX_CODER.decode_single(outputs.codes[0], outputs.anchors)
        kept, scores, _ = SELECTOR.select_boxes_per_image([boxes], [outputs.logits[0, :, None]], list(scans.shape[2:]))
        corners = np.rint(kept.cpu().numpy())
        return [(score, Box.between(ends[:3], ends[3:])) for score, ends in zip(scores.tolist(), corners, strict=True)]

    def _mean_maps(self, scans: torch.Tensor) -> tuple[torch.Tensor, ...]:
        by_network = [network(scans) for network in self.networks]
        return tuple(torch.stack(maps).mean(dim=0) for maps in zip(*by_network, strict=True))
