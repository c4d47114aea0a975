"""Setting the starter's threshold out of fold. Four positive exams are too few for that, so it is set on the slices."""

from dataclasses import replace

import msgspec
import numpy as np

from cspca.imaging.geometry import Box
from cspca.imaging.working import WorkingExam
from cspca.model.manifest import Manifest
from cspca_training.dataset import Case, Dataset
from cspca_training.starter.hosts import EXAM_WIDTH_MM
from cspca_training.starter.training_set import FINDING_PREFIX
from cspca_training.train.calibration import ScoredExam, fit_calibration
from cspca_training.train.finishing.validation import detector_of
from cspca_training.train.job import Job
from cspca_training.train.threshold import fit_threshold

COPIES = 3
"""A slice is stacked this often, so that most glands have the volume to be taken for one."""
SLICES = "simulated exams made from held-out real slices"


def with_scoring(job: Job, manifest: Manifest) -> Manifest:
    """The manifest with a threshold and a calibration.

    Only real exams calibrate. The wide patches set the threshold, since their high-b scans and masks are real.
    """
    exams: list[ScoredExam] = []
    slices: list[ScoredExam] = []
    for fold in job.dataset.folds:
        detector = detector_of(job, manifest, [fold])
        for case in job.held_out_cases(fold):
            if case.name.startswith(FINDING_PREFIX):
                continue
            exam = _stacked(job.dataset, case) if case.simulated else job.dataset.exam(case)
            prediction = detector.predict_working(exam)
            if prediction.findings.is_determined:
                scored = slices if case.simulated else exams
                scored.append(ScoredExam(top_score=prediction.top_score, positive=case.positive))
    threshold = fit_threshold(slices, sensitivity=job.recipe.sensitivity, cases=SLICES)
    return msgspec.structs.replace(manifest, threshold=threshold, calibration=fit_calibration(exams))


def _stacked(dataset: Dataset, case: Case) -> WorkingExam:
    """A grafted slice as a thin exam."""
    exam = dataset.exam(case)
    box = Box.about(dataset.labels(case).gland.centroid, (1, EXAM_WIDTH_MM, EXAM_WIDTH_MM))
    grid = exam.grid.within(Box(box.start, (COPIES, *box.shape[1:])))
    return replace(exam, channels=np.repeat(box.cut(exam.channels), COPIES, axis=1), grid=grid, native=grid)
