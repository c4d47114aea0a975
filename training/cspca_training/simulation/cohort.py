"""A simulated cohort on disk, laid out as a PI-CAI download.

COHORT/simulation.json                                   the plan, which marks the cohort as simulated
COHORT/images/<patient>/<case>_{t2w,adc,hbv}.mha
COHORT/picai_labels/                                     the masks and marksheet of these cases alone
"""

import errno
import logging
import os
import random
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch

from cspca.errors import CspcaError, InputError
from cspca.imaging.resampling import to_image
from cspca.system.hardware import allowed_cores
from cspca.system.progress import progress
from cspca.system.storage import whole_file, write_json
from cspca.system.workers import Workers
from cspca.writers.maps import write_volume
from cspca.writers.table import Cell, write_table
from cspca_training.labels import picai_labels
from cspca_training.labels.labelling import CaseLabels
from cspca_training.simulation.anatomy import Anatomy, draw_anatomy, read_anatomy
from cspca_training.simulation.plan import (
    MEDIAN_VOLUME_ML,
    PLAN_NAME,
    CohortPlan,
    SimulatedCase,
    plan_made_up,
    plan_real,
    read_plan,
)
from cspca_training.simulation.scanning import StoredScan, scan_anatomy
from cspca_training.simulation.styles import STYLES, Scanner

log = logging.getLogger(__name__)

LABELS_NAME = "picai_labels"
MADE_UP_GRADE = 2
"""Expert masks hold a lesion's ISUP grade, which is 2 or more."""


@dataclass(frozen=True, kw_only=True)
class _Job:
    cohort: Path
    case: SimulatedCase
    seed: int
    checkout: Path | None
    labels: CaseLabels | None

    def image(self, suffix: str) -> Path:
        return self.cohort / "images" / self.case.patient / f"{self.case.name}_{suffix}.mha"

    @property
    def done(self) -> bool:
        return all(self.image(suffix).exists() for suffix in ("t2w", "adc", "hbv"))


def simulate(
    cohort: str | PathLike[str],
    *,
    labels: str | PathLike[str] | None = None,
    count: int | None = None,
    positive_share: float | None = None,
    scanners: Sequence[Scanner] = (Scanner.STANDARD,),
    seed: int = 0,
    exclude: Sequence[str | PathLike[str]] = (),
    workers: int | None = None,
    tracebacks: bool = False,
) -> CohortPlan:
    """Write a cohort, or finish one that was begun with the same settings.

    Args:
        labels: A picai_labels checkout, or part of one, to take the anatomy from. Without it, anatomy is made up.
        exclude: Other cohorts, whose patients this one must not share.
    """
    cohort, labels = Path(cohort), None if labels is None else Path(labels)
    without = {patient for other in exclude for patient in read_plan(Path(other)).patients}
    if labels is None:
        known: dict[str, CaseLabels] = {}
        plan = plan_made_up(count=count, positive_share=positive_share, scanners=scanners, seed=seed, without=without)
    elif picai_labels.is_picai_labels(labels):
        known = picai_labels.read_picai_labels(labels)
        plan = plan_real(
            known, count=count, positive_share=positive_share, scanners=scanners, seed=seed, without=without
        )
    else:
        raise InputError(f"{labels} has no {picai_labels.EXPERT_LESIONS}: give the root of a picai_labels checkout.")
    _begin(cohort, plan)
    if labels and (labels / "LICENSE").is_file():
        _copy(labels / "LICENSE", cohort / LABELS_NAME / "LICENSE")
    jobs = [
        _Job(cohort=cohort, case=case, seed=seed, checkout=labels, labels=known.get(case.name)) for case in plan.cases
    ]
    _run([job for job in jobs if not job.done], workers=workers or allowed_cores(), tracebacks=tracebacks)
    positives = sum(case.positive for case in plan.cases)
    log.info("%s holds %d simulated exams, %d of them positive.", cohort, len(plan.cases), positives)
    return plan


def _begin(cohort: Path, plan: CohortPlan) -> None:
    """Claim the folder. Simulated files have the names of real ones, so they must never land among them."""
    if (cohort / PLAN_NAME).exists():
        if read_plan(cohort) != plan:
            raise InputError(f"{cohort} holds a cohort with other settings: repeat those, or name a new folder.")
    elif cohort.is_file() or any(cohort.glob("[!.]*")):
        raise InputError(f"{cohort} already holds something other than a simulated cohort: name a new folder.")
    rows = list(map(_marksheet_row, plan.cases))
    write_json(cohort / PLAN_NAME, plan)
    write_table(cohort / LABELS_NAME / picai_labels.MARKSHEET, list(rows[0]), rows)


def _marksheet_row(case: SimulatedCase) -> dict[str, Cell]:
    patient, _, study = case.name.partition("_")
    return {
        "patient_id": patient,
        "study_id": study,
        "psa": case.clinical.psa,
        "psad": case.clinical.psa_density,
        "prostate_volume": case.clinical.prostate_volume,
        "case_csPCa": "YES" if case.positive else "NO",
    }


def _run(jobs: Sequence[_Job], *, workers: int, tracebacks: bool) -> None:
    failures = []
    count = min(workers, len(jobs)) or 1
    with Workers(count, tracebacks=tracebacks) as pool, progress(len(jobs), "Simulating") as advance:
        for outcome in pool.map(_write_case, jobs):
            failure = outcome.value
            line = f"{outcome.job.case.name}: {failure.reason if failure else 'done'}"
            advance(line)
            if failure and failure.is_disk_fault:
                raise CspcaError(line)
            if failure:
                failures.append(line)
    if failures:
        raise CspcaError(f"{len(failures)} of {len(jobs)} exams were not made. The first was {failures[0]}")


def _write_case(job: _Job) -> None:
    """Runs in a worker. A case depends only on the seed and its own name, and is done once its scans are there."""
    torch.set_num_threads(1)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    torch.manual_seed(random.Random(f"{job.seed} {job.case.name}").getrandbits(32))
    if job.labels and job.checkout:
        anatomy = read_anatomy(job.labels)
        for mask in job.labels.files:
            _copy(mask, job.cohort / LABELS_NAME / mask.relative_to(job.checkout))
    else:
        volume_ml = job.case.clinical.prostate_volume or MEDIAN_VOLUME_ML
        anatomy = draw_anatomy(positive=job.case.positive, volume_ml=volume_ml)
        _write_masks(anatomy, job.cohort / LABELS_NAME, job.case.name)
    for suffix, image in scan_anatomy(anatomy, STYLES[job.case.scanner]).items():
        _write_scan(image, job.image(suffix))


def _copy(source: Path, target: Path) -> None:
    with whole_file(target) as partial:
        shutil.copyfile(source, partial)


def _write_masks(anatomy: Anatomy, checkout: Path, case: str) -> None:
    gland, peripheral, lesions = (
        region.dense(anatomy.grid.shape).view(np.uint8)
        for region in (anatomy.gland, anatomy.peripheral, anatomy.lesions)
    )
    for folder, voxels in (
        (picai_labels.EXPERT_LESIONS / "resampled", MADE_UP_GRADE * lesions),
        (picai_labels.GLANDS, gland),
        (picai_labels.ZONES, 2 * gland - peripheral),
    ):
        write_volume(to_image(voxels, anatomy.grid), checkout / folder / f"{case}.nii.gz")


def _write_scan(image: StoredScan, path: Path) -> None:
    """Uncompressed, since deflating noise would cost more than painting it."""
    with whole_file(path) as partial:
        sitk.WriteImage(to_image(image.voxels, image.grid), partial)
        if partial.stat().st_size < image.voxels.nbytes:  # On a full disk, ITK may raise nothing.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
