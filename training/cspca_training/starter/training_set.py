"""The starter's data set: the prepared exams, and one more case for each grafted slice."""

import hashlib
import logging
import shutil
from collections.abc import Iterator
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
from cspca_training.starter.hosts import hosts_by_fold
from cspca_training.starter.patients import exam_patients, patient_folds
from cspca_training.starter.published import WidePatch, read_wide_patches
from cspca_training.starter.slice_grafts import GraftedSlice, graft_slice, usual_values

SLICE_WIDTH_MM = 160

log = logging.getLogger(__name__)


def write_training_set(data: Path, exams: Dataset, folder: Path) -> Dataset:
    """Copy the prepared exams to `folder`, and add the slices of other patients."""
    shutil.copytree(exams.folder / "cases", folder / "cases", dirs_exist_ok=True)
    log.info("Grafting the slices.")
    grafts = [_write_case(folder, patch, graft) for patch, graft in _grafts(data, exams)]
    write_json(folder / INDEX_NAME, Index(cases=(*exams.cases, *grafts)))
    return Dataset.open(folder)


def _grafts(data: Path, exams: Dataset) -> Iterator[tuple[WidePatch, GraftedSlice]]:
    hosts, folds = hosts_by_fold(exams, width_mm=SLICE_WIDTH_MM), patient_folds(data)
    usual_t2w, usual_hbv = (usual_values(data / "exams", scan) for scan in (Scan.T2W, Scan.HBV))
    with_exam = exam_patients(data)
    for patch in read_wide_patches(data):
        if patch.patient not in with_exam:
            yield patch, graft_slice(patch, hosts[folds[patch.patient]], usual_t2w=usual_t2w, usual_hbv=usual_hbv)


def _write_case(folder: Path, patch: WidePatch, graft: GraftedSlice) -> Case:
    """A graft is a case of one slice. It counts as simulated, since no scanner made it."""
    host = graft.host
    grid = host.exam.grid.within(Box((graft.z, 0, 0), (1, *graft.gland.shape)))
    lesion, gland, zone = (Region.of(mask[None]) for mask in (graft.lesion, graft.gland, graft.peripheral_zone))
    case = Case(
        name=f"{patch.key}-in-{host.case.name}",
        patient=patch.patient,
        fold=host.case.fold,
        annotation=Annotation.MASK if lesion.voxels else Annotation.NEGATIVE,
        gland_source=GlandSource.MASK,
        lesions=len(components(lesion)),
        simulated=True,
        psa_density=None,
        scales=host.exam.scales,
        grid=grid,
        native=grid,
        voxel_hash=hashlib.sha256(graft.scans.tobytes()).hexdigest()[:32],
    )
    write_case_arrays(
        case_folder(folder, case.name),
        WorkingExam(channels=graft.scans[:, None].astype(np.float16), scales=case.scales, grid=grid, native=grid),
        Labels(lesion=lesion, gland=gland, peripheral_zone=zone, lesion_free=np.array([not lesion.voxels])),
        Truth(lesion=lesion, gland=gland),
    )
    return case
