"""One case in a worker process: all the work but the model's."""

import tempfile
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from cspca.imaging.exam import Exam
from cspca.imaging.working import WorkingExam
from cspca.pipeline.alignment import aligned
from cspca.pipeline.grid import to_working_grid
from cspca.prediction import Prediction
from cspca.readers.cases import CaseSource
from cspca.writers.folder import write_case
from cspca.writers.result import Result


@dataclass(frozen=True, kw_only=True)
class Job:
    """A case to do, and the folder to write its files in."""

    source: CaseSource
    fingerprint: str
    folder: Path
    spacing: tuple[float, ...]


@dataclass(frozen=True)
class Question:
    """What the process that holds the model is asked to predict."""

    exam: WorkingExam
    scans: Exam


def process(job: Job) -> Generator[Question, Prediction, Result]:
    """Read a case, yield it to the model, and write the prediction that comes back."""
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)  # the other cores have the model and other cases
    job.folder.mkdir()
    tempfile.tempdir = str(job.folder)  # for unpacking: /tmp may be read-only, and is no place to leave scans
    case = job.source.read()
    exam = aligned(case.exam)
    prediction = yield Question(to_working_grid(exam, job.spacing), exam)
    prediction.refuse_if_doubted()
    return write_case(
        job.folder, prediction, inputs=job.source.choices, t2w_datasets=case.t2w_datasets, fingerprint=job.fingerprint
    )
