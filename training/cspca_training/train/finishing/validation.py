"""Scoring a fold's snapshots on its held-out cases, and choosing among them."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from cspca.detector import Detector
from cspca.model.manifest import Manifest, ModelIdentity
from cspca.pipeline.findings import Findings
from cspca.prediction import Prediction
from cspca_training.dataset import Case
from cspca_training.evaluation.metrics import Metrics
from cspca_training.evaluation.scoring import score_predictions
from cspca_training.train.finishing.description import describe_model
from cspca_training.train.job import Job
from cspca_training.train.run import ChosenSnapshot

SCORE = "score"
"""The figure that snapshots are chosen by: the mean of AUROC and AP."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CaseFindings:
    """What a network found in a case, before any ranking, calibration or threshold."""

    case: Case
    findings: Findings
    model: ModelIdentity

    def scored(self, manifest: Manifest) -> Prediction:
        return Prediction.of(self.findings, manifest, model=self.model, clinical=self.case.clinical)


def find_in(job: Job, detector: Detector, cases: Iterable[Case]) -> Iterator[CaseFindings]:
    """Run a detector over cases. The probability volume is dropped, since a whole data set's would fill the memory."""
    for case in cases:
        exam = replace(job.dataset.exam(case), voxel_hash=job.voxel_hash(case))
        findings = replace(detector.find(exam), probability=np.empty(0, dtype=np.float16))
        yield CaseFindings(case, findings, detector.identity)


def detector_of(job: Job, manifest: Manifest, folds: Iterable[int]) -> Detector:
    """Some members of a model that is not written yet, from their snapshots."""
    weights = {fold: job.folder(fold).read_snapshot(manifest.member(fold).step) for fold in folds}
    return Detector.of(manifest, weights, device=job.device)


def measure(job: Job, found: Iterable[CaseFindings], manifest: Manifest) -> Metrics:
    return score_predictions((one.case, job.dataset.truth(one.case), one.scored(manifest)) for one in found)


def validate(job: Job, fold: int, step: int) -> None:
    """Score a snapshot on the fold's held-out cases, by the network's scores alone, and record the figures."""
    manifest = describe_model(job, {fold: step})
    metrics = measure(job, find_in(job, detector_of(job, manifest, [fold]), job.held_out_cases(fold)), manifest)
    named = {
        SCORE: metrics.headline,
        "AUROC": metrics.auroc,
        "AP": metrics.ap,
        "touch AP": metrics.touch_ap,
        "gland Dice": metrics.gland_dice,
    }
    figures = {name: value for name, value in named.items() if value is not None}
    job.folder(fold).add_validation(step, figures)
    listed = ", ".join(f"{name} {value:.3f}" for name, value in figures.items()) or "no figure is defined"
    log.info("fold %d: step %d on %d held-out exams: %s", fold, step, len(metrics.cases), listed)


def choose_snapshot(job: Job, fold: int) -> ChosenSnapshot:
    """The snapshot with the best score; the latest among equals, or where the score is undefined.

    It first does the validations that fitting left out.
    """
    folder = job.folder(fold)
    fit = folder.read_fit()
    competing = fit.snapshots if len(fit.snapshots) > 1 else ()
    for step in sorted({*fit.validations, *competing} - folder.read_validations().keys()):
        validate(job, fold, step)
    validations = folder.read_validations()
    scores = {step: validations[step].get(SCORE) for step in competing}
    return ChosenSnapshot(step=max(fit.snapshots, key=lambda step: (scores.get(step) or 0, step)), scores=scores)
