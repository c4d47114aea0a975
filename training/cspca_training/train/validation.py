"""Predicting a fold's own cases with one of its snapshots, and choosing among the snapshots."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import safetensors.torch
import torch

from cspca.detector import Detector
from cspca.model.manifest import Manifest
from cspca.prediction import Prediction
from cspca_training.dataset import Case, Dataset
from cspca_training.evaluation.scoring import score_predictions
from cspca_training.train.run import Choice, FoldFolder

log = logging.getLogger(__name__)


class Validated(NamedTuple):
    case: Case
    prediction: Prediction


@dataclass(frozen=True)
class Validator:
    """`manifest` gives the view, layers and extraction; the weights come from the run."""

    dataset: Dataset
    manifest: Manifest
    device: torch.device

    def detector(self, folder: FoldFolder, step: int) -> Detector:
        weights = safetensors.torch.load_file(folder.snapshot(step))
        return Detector.of(self.manifest, {folder.fold: weights}, device=self.device)

    def predictions(self, folder: FoldFolder, step: int) -> Iterator[Validated]:
        detector = self.detector(folder, step)
        for case in self.dataset.cases:
            if case.fold == folder.fold:
                yield Validated(case, detector.predict_working(self.dataset.exam(case)))

    def choose(self, folder: FoldFolder) -> Choice:
        """The snapshot with the best PI-CAI score; the latest among equals, or where the score is undefined."""
        snapshots = folder.read_fit().snapshots
        scores: dict[int, float | None] = {}
        for step in snapshots if len(snapshots) > 1 else ():
            scored = ((case, self.dataset.truth(case), found) for case, found in self.predictions(folder, step))
            scores[step] = score = score_predictions(scored).score
            log.info("fold %d: step %d scores %s", folder.fold, step, "undefined" if score is None else f"{score:.3f}")
        return Choice(step=max(snapshots, key=lambda step: (scores.get(step) or 0, step)), scores=scores)
