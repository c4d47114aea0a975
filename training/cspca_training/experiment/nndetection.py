"""A task folder for nnDetection, the paper's other weakly supervised model, with cuboids in place of masks.

TASK/dataset.json
TASK/raw_splitted/images{Tr,Ts}/<case>_000{0,1}.nii.gz   T2 and ADC, exactly as the paper's recipes see them
TASK/raw_splitted/labelsTr/<case>.{nii.gz,json}          cuboids numbered from 1, and the class of each
TASK/preprocessed/splits_final.pkl                       the data set's folds
"""

import logging
import pickle
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import SimpleITK as sitk
from numpy.typing import NDArray

from cspca.errors import InputError
from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image
from cspca.imaging.working import WorkingExam
from cspca.model.view import View
from cspca.pipeline.normalisation import central_box
from cspca.system.storage import whole_file, write_json
from cspca_training.boxes.cuboids import central_scans, is_scribbled, numbered_cuboids
from cspca_training.dataset import Annotation, Case, Dataset
from cspca_training.recipe import Strategy

log = logging.getLogger(__name__)

PICKLE_PROTOCOL = 4
"""The newest that every Python which runs nnDetection reads."""


def export_task(dataset: Dataset, task: Path, *, weak: bool, tests: Sequence[Dataset] = ()) -> None:
    """Write a task whose cuboids frame each whole lesion or, if `weak`, its scribbles."""
    _check(dataset, task, weak=weak, tests=tests)
    raw = task / "raw_splitted"
    cases = [case for case in dataset.cases if case.annotation is not Annotation.POSITIVE]  # they have no cuboid
    strategy = Strategy.RANDOM_VALID if weak else Strategy.NONE
    for case in cases:
        exam = dataset.exam(case)
        _write_scans(exam, raw / "imagesTr", case.name)
        cuboids = numbered_cuboids(case, dataset.labels(case), strategy, central_box(exam))
        _write_image(cuboids, exam.grid.within(central_box(exam)), raw / "labelsTr" / f"{case.name}.nii.gz")
        instances = {str(number): 0 for number in range(1, int(cuboids.max()) + 1)}
        write_json(raw / "labelsTr" / f"{case.name}.json", {"instances": instances})
    for test in tests:
        for case in test.cases:
            _write_scans(test.exam(case), raw / "imagesTs", case.name)
    _write_splits(cases, task / "preprocessed" / "splits_final.pkl")
    classes = {"target_class": 0, "labels": {"0": "csPCa"}, "modalities": {"0": "T2W", "1": "ADC"}}
    write_json(task / "dataset.json", {"task": task.resolve().name, "dim": 3, "test_labels": False, **classes})
    test_cases = sum(len(test.cases) for test in tests)
    log.info("Wrote %d training and %d test cases to %s", len(cases), test_cases, task)


def _check(dataset: Dataset, task: Path, *, weak: bool, tests: Sequence[Dataset]) -> None:
    if not re.fullmatch(r"Task\d{3,}\w*_\w+", task.resolve().name):
        raise InputError(f"nnDetection would not find {task}: name it like Task101_csPCa.")
    if task.is_file() or any(task.glob("[!.]*")):
        raise InputError(f"{task} is not empty: name a new folder.")
    names = [case.name for each in (dataset, *tests) for case in each.cases]
    dotted = [name for name in names if "." in name]
    if dotted:
        raise InputError(f"nnDetection cuts case names at a full stop: rename {dotted[0]}, and prepare it again.")
    if len(set(names)) < len(names):
        raise InputError("Two of the data sets have a case of the same name: export them to different tasks.")
    scribbled = [case.name for case in dataset.cases if is_scribbled(case)]
    if scribbled and not weak:
        raise InputError(f"{scribbled[0]} in {dataset.folder} has only scribbles to put a cuboid around: pass --weak.")


def _write_scans(exam: WorkingExam, folder: Path, name: str) -> None:
    window = central_box(exam)
    for channel, scan in enumerate(central_scans(exam, View())):
        _write_image(scan, exam.grid.within(window), folder / f"{name}_{channel:04}.nii.gz")


def _write_image(voxels: NDArray[Any], grid: Geometry, path: Path) -> None:
    with whole_file(path) as partial:
        sitk.WriteImage(to_image(voxels, grid), partial)


def _write_splits(cases: Sequence[Case], path: Path) -> None:
    splits = [
        {
            "train": [case.name for case in cases if case.fold != fold],
            "val": [case.name for case in cases if case.fold == fold],
        }
        for fold in sorted({case.fold for case in cases})
    ]
    with whole_file(path) as partial:
        partial.write_bytes(pickle.dumps(splits, PICKLE_PROTOCOL))
