"""The starter's data set: the prepared exams, and one more case for each wide patch and each finding."""

import hashlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from cspca.imaging.components import components
from cspca.imaging.geometry import Box, Region
from cspca.imaging.scans import Scan
from cspca.imaging.working import WorkingExam
from cspca.system.storage import write_json
from cspca_training.dataset import (
    INDEX_NAME,
    Annotation,
    Case,
    Dataset,
    GlandSource,
    Index,
    Labels,
    Truth,
    case_folder,
    write_case_arrays,
)
from cspca_training.labels.grids import unmarked_slices
from cspca_training.starter.finding_slices import finding_slices
from cspca_training.starter.hosts import GraftedSlice, hosts_by_fold
from cspca_training.starter.patients import exam_patients, patient_folds
from cspca_training.starter.published import read_finding_patches, read_wide_patches
from cspca_training.starter.slice_grafts import graft_slice, usual_values

SLICE_WIDTH_MM = 160
FINDING_PREFIX = "finding-"
PLACES_IN_EACH_KIND = 2
"""How often a finding is grafted into a real exam's slice, and how often into a slice of a wide patch."""

log = logging.getLogger(__name__)


def write_training_set(data: Path, exams: Dataset, folder: Path) -> Dataset:
    """Copy the prepared exams to `folder`, and add the wide patches and the findings of other patients."""
    shutil.copytree(exams.folder / "cases", folder / "cases", dirs_exist_ok=True)
    log.info("Grafting the wide patches.")
    with_slices = Dataset(folder, (*exams.cases, *_write_wide_patches(data, exams, folder)))
    log.info("Grafting the findings.")
    write_json(folder / INDEX_NAME, Index(cases=(*with_slices.cases, *_write_findings(data, with_slices))))
    return Dataset.open(folder)


def _write_wide_patches(data: Path, exams: Dataset, folder: Path) -> Iterator[Case]:
    hosts, folds = hosts_by_fold(exams, width_mm=SLICE_WIDTH_MM), patient_folds(data)
    usual_t2w, usual_hbv = (usual_values(data / "exams", scan) for scan in (Scan.T2W, Scan.HBV))
    with_exam = exam_patients(data)
    for patch in read_wide_patches(data):
        if patch.patient not in with_exam:
            graft = graft_slice(patch, hosts[folds[patch.patient]], usual_t2w=usual_t2w, usual_hbv=usual_hbv)
            yield _write_case(folder, f"{patch.key}-in-{graft.host.case.name}", patch.patient, [graft])


def _write_findings(data: Path, dataset: Dataset) -> Iterator[Case]:
    kinds = [hosts_by_fold(dataset, width_mm=SLICE_WIDTH_MM, simulated=simulated) for simulated in (False, True)]
    folds, with_exam = patient_folds(data), exam_patients(data)
    for patch in read_finding_patches(data):
        if patch.patient not in with_exam:
            groups = [hosts[folds[patch.patient]] for hosts in kinds] * PLACES_IN_EACH_KIND
            yield _write_case(dataset.folder, FINDING_PREFIX + patch.key, patch.patient, finding_slices(patch, groups))


def _write_case(folder: Path, name: str, patient: str, slices: Sequence[GraftedSlice]) -> Case:
    """Grafted slices of one fold as a case. It counts as simulated, since no scanner made it."""
    host = slices[0].host
    scans = np.stack([one.scans for one in slices], axis=1)
    grid = host.exam.grid.within(Box((slices[0].z, 0, 0), scans.shape[1:]))
    lesion = Region.of(np.stack([one.lesion for one in slices]))
    gland = Region.of(np.stack([one.gland for one in slices]))
    zone = Region.of(np.stack([one.peripheral_zone for one in slices]))
    case = Case(
        name=name,
        patient=patient,
        fold=host.case.fold,
        annotation=Annotation.MASK if lesion.voxels else Annotation.NEGATIVE,
        gland_source=GlandSource.MASK,
        lesions=len(components(lesion)),
        simulated=True,
        psa_density=None,
        scales=host.exam.scales,
        grid=grid,
        native=grid,
        voxel_hash=hashlib.sha256(scans.tobytes()).hexdigest()[:32],
    )
    write_case_arrays(
        case_folder(folder, case.name),
        WorkingExam(channels=scans.astype(np.float16), scales=case.scales, grid=grid, native=grid),
        Labels(lesion=lesion, gland=gland, peripheral_zone=zone, lesion_free=unmarked_slices(lesion, grid)),
        Truth(lesion=lesion, gland=gland),
    )
    return case
