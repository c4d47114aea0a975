"""Fitting the starter's ranking and threshold out of fold.

Four positive exams are too few to fit either, so both are fitted on the held-out grafted slices. The exams then say how
the threshold does on what it is meant for.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from cspca.imaging.geometry import Box, Region
from cspca.imaging.working import WorkingExam
from cspca.model.manifest import Manifest
from cspca.model.ranking import Ranking
from cspca.model.threshold import Threshold, ThresholdEvidence
from cspca.pipeline.findings import Findings
from cspca.pipeline.lesions import native_lesions
from cspca_training.dataset import Case, Dataset
from cspca_training.starter.hosts import EXAM_WIDTH_MM
from cspca_training.train.calibration import ScoredExam, fit_calibration
from cspca_training.train.finishing.validation import detector_of
from cspca_training.train.job import Job
from cspca_training.train.ranking import fit_ranking, label_candidates
from cspca_training.train.threshold import fit_threshold

COPIES = 3
"""A slice is stacked this often, so that its gland and lesion have about a usual volume."""


@dataclass(frozen=True, kw_only=True)
class _HeldOut:
    case: Case
    findings: Findings
    lesion: Region

    def scored(self, ranking: Ranking | None) -> ScoredExam:
        lesions = native_lesions(self.findings, ranking=ranking)
        return ScoredExam(top_score=lesions[0].score if lesions else 0.0, positive=self.case.positive)


def with_scoring(job: Job, manifest: Manifest) -> Manifest:
    """The manifest with a ranking, a threshold and a calibration. No graft counts towards the calibration."""
    found = [one for one in _held_out(job, manifest) if one.findings.is_determined]
    slices = [one for one in found if one.case.simulated]
    ranking = fit_ranking([candidate for one in slices for candidate in label_candidates(one.findings, one.lesion)])
    score = fit_threshold([one.scored(ranking) for one in slices], sensitivity=job.recipe.sensitivity).score
    exams = [one.scored(ranking) for one in found if not one.case.simulated]
    threshold = Threshold(score=score, evidence=_evidence(exams, score, aimed_sensitivity=job.recipe.sensitivity))
    return msgspec.structs.replace(manifest, ranking=ranking, threshold=threshold, calibration=fit_calibration(exams))


def stacked(dataset: Dataset, case: Case) -> tuple[WorkingExam, Region]:
    """A grafted slice as a thin exam, and its lesion in that."""
    exam, labels = dataset.exam(case), dataset.labels(case)
    box = Box.about(labels.gland.centroid, (1, EXAM_WIDTH_MM, EXAM_WIDTH_MM))
    grid = exam.grid.within(Box(box.start, (COPIES, *box.shape[1:])))
    channels = np.repeat(box.cut(exam.channels), COPIES, axis=1)
    lesion = Region.of(np.repeat(labels.lesion.within(box), COPIES, axis=0))
    return replace(exam, channels=channels, grid=grid, native=grid), lesion


def _held_out(job: Job, manifest: Manifest) -> list[_HeldOut]:
    dataset, found = job.dataset, []
    for fold in dataset.folds:
        detector = detector_of(job, manifest, [fold])
        for case in job.held_out_cases(fold):
            if case.simulated:
                exam, lesion = stacked(dataset, case)
            else:
                exam, lesion = dataset.exam(case), dataset.labels(case).lesion
            found.append(_HeldOut(case=case, findings=detector.find(exam), lesion=lesion))
    return found


def _evidence(exams: Sequence[ScoredExam], score: float, *, aimed_sensitivity: float) -> ThresholdEvidence:
    positives = [exam.top_score for exam in exams if exam.positive]
    negatives = [exam.top_score for exam in exams if not exam.positive]
    return ThresholdEvidence(
        aimed_sensitivity=aimed_sensitivity,
        detected=sum(top >= score for top in positives),
        positives=len(positives),
        cleared=sum(top < score for top in negatives),
        negatives=len(negatives),
        cases="held-out exams",
    )
