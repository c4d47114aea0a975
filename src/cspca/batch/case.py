"""One case in a worker process: all the work but the model's."""

import tempfile
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk
from msgspec.structs import replace

from cspca.prediction import Prediction
from cspca.preprocessing import to_working_grid
from cspca.readers.cases import Case, CaseSource
from cspca.readers.scans import Scan
from cspca.working import WorkingExam
from cspca.writers.folder import write_case
from cspca.writers.pages import REPORT_NAME, write_report
from cspca.writers.picture import PICTURE_NAME, write_picture
from cspca.writers.result import ChosenInput, Result
from cspca.writers.scene import Scene


@dataclass(frozen=True, kw_only=True)
class Job:
    """A case to do, and the folder to write its files in."""

    source: CaseSource
    fingerprint: str
    folder: Path


@dataclass(frozen=True)
class Question:
    """What the process that holds the model is asked to predict."""

    exam: WorkingExam
    psa_density: float | None


def process(job: Job) -> Generator[Question, Prediction, Result]:
    """Read a case, yield it to the model, and write the prediction that comes back."""
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)  # the other cores have the model and other cases
    job.folder.mkdir()
    tempfile.tempdir = str(job.folder)  # for unpacking: /tmp may be read-only, and is no place to leave scans
    case = job.source.read()
    prediction = yield Question(to_working_grid(case.exam), case.exam.clinical.density)
    adc = next(choice.source for choice in job.source.choices if choice.scan is Scan.ADC)
    prediction = prediction.checked(adc=adc)
    result = _described(Result.of(job.source.name, prediction), job, case)
    scene = Scene.of(case.exam, prediction)
    write_picture(scene, result, job.folder / PICTURE_NAME)
    write_report(scene, result, job.folder / REPORT_NAME)
    if case.t2w_datasets:
        from cspca.writers.dicom.objects import write_dicom  # volumes need not wait for highdicom

        write_dicom(job.folder, case.exam, prediction, result, case.t2w_datasets)
    write_case(job.folder, prediction, replace(result, files=tuple(sorted(f.name for f in job.folder.iterdir()))))
    return result


def _described(result: Result, job: Job, case: Case) -> Result:
    inputs = {
        choice.scan.value: ChosenInput(source=choice.source, reason=choice.reason, alternatives=choice.alternatives)
        for choice in job.source.choices
    }
    exam = case.exam
    notes = (*exam.doubts, *exam.notes)
    return replace(result, inputs=inputs, adc_factor=exam.adc_factor, notes=notes, fingerprint=job.fingerprint)
