"""A case's three stages. Workers read and write, and the process that holds the model predicts."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import SimpleITK as sitk

from cspca.batch.clashes import refuse_another_exam
from cspca.imaging.exam import Exam
from cspca.imaging.scans import Scan
from cspca.imaging.working import WorkingExam
from cspca.model.training_exams import TrainingExams
from cspca.pipeline.alignment import aligned
from cspca.pipeline.grid import to_working_grid
from cspca.prediction import Prediction
from cspca.readers.cases import CaseSource
from cspca.writers.folder import write_case
from cspca.writers.result import Result

if TYPE_CHECKING:
    from cspca.detector import Detector


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user asked for, besides the model.

    Attributes:
        threshold: In place of the model's own.
        identify: Name the patients on the index and in the reports.
        allow_doubts: Score and flag scans that do not look like what they are given as, and do not refuse them.
        probabilities: Write the probability volume too.
    """

    threshold: float | None = None
    identify: bool = False
    allow_doubts: bool = False
    probabilities: bool = False


@dataclass(frozen=True, kw_only=True)
class Job:
    """A case to do. Its files are written in `staging`, and are later moved to `destination`."""

    source: CaseSource
    options: Options
    spacing: tuple[float, ...]
    fingerprint: str
    staging: Path
    destination: Path


@dataclass(frozen=True)
class Prepared:
    """A case that is ready for the model."""

    exam: Exam
    working: WorkingExam


@dataclass(frozen=True)
class Predicted:
    """A case that is ready to be written."""

    job: Job
    prediction: Prediction
    trained_on: bool | None


def read(job: Job) -> Prepared:
    _set_up_worker(job)
    case = job.source.read(allow_doubts=job.options.allow_doubts)
    refuse_another_exam(job.destination, case)
    exam = aligned(case.exam)
    return Prepared(exam, to_working_grid(exam, job.spacing))


def predict(detector: Detector, training: TrainingExams, job: Job, case: Prepared) -> Predicted:
    prediction = detector.predict_working(case.working, clinical=case.exam.clinical, exam=case.exam)
    if not job.options.allow_doubts:
        prediction.refuse_if_doubted()
    trained_on = training.trained_on(case.working.voxel_hash, detector.identity.folds, names=_patient_names(job.source))
    return Predicted(job, prediction, trained_on)


def write(case: Predicted) -> Result:
    job = case.job
    _set_up_worker(job)
    return write_case(
        job.staging,
        case.prediction,
        case=job.source.name,
        inputs=job.source.choices,
        t2w_datasets=job.source.scans[Scan.T2W].datasets(),
        patient=job.source.identity if job.options.identify else None,
        probabilities=job.options.probabilities,
        trained_on=case.trained_on,
        fingerprint=job.fingerprint,
    )


def _patient_names(case: CaseSource) -> list[str]:
    """What a model of format 1 may know a case's patient by. In PI-CAI's names, the patient comes before the `_`."""
    return [case.name, case.name.partition("_")[0], case.identity.patient_id if case.identity else ""]


def _set_up_worker(job: Job) -> None:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)  # the other cores have the model and other cases
    job.staging.mkdir(exist_ok=True)
    tempfile.tempdir = str(job.staging)  # for unpacking: /tmp may be read-only, and is no place to leave scans
