"""The prepared data set: what `cspca prepare` writes and every recipe trains from. It needs no SimpleITK.

DATASET/dataset.json                the index
DATASET/cases/<name>/channels.npy   `WorkingExam.channels`, memory-mapped on reading
DATASET/cases/<name>/labels.npz     `Labels`, on the working grid
DATASET/cases/<name>/truth.npz      `Truth`, on the T2's grid
"""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from msgspec import Struct

from cspca.errors import InputError
from cspca.imaging.geometry import Geometry, Mask, Region
from cspca.imaging.working import WorkingExam
from cspca.system.storage import read_versioned, whole_file

FORMAT_VERSION = 1
INDEX_NAME = "dataset.json"


class Annotation(StrEnum):
    """What is known of a case's lesions."""

    MASK = "mask"
    SCRIBBLES = "scribbles"
    NEGATIVE = "negative"


class GlandSource(StrEnum):
    """What `Labels.gland` holds."""

    MASK = "mask"
    MODEL = "model"
    """A whole mask, model-labelled by cspca. It is never used as truth."""
    SCRIBBLES = "scribbles"


class Case(Struct, frozen=True, kw_only=True):
    """One labelled exam. All of a patient's cases share a fold."""

    name: str
    patient: str
    fold: int
    annotation: Annotation
    gland_source: GlandSource
    lesions: int
    simulated: bool
    psa_density: float | None
    scales: tuple[float, ...]
    grid: Geometry
    native: Geometry

    @property
    def positive(self) -> bool:
        return self.annotation is not Annotation.NEGATIVE


class Index(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    cases: tuple[Case, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Labels:
    """Annotations on the working grid.

    Attributes:
        lesion: Whole lesions, or scribbles in them.
        gland: The whole gland, or scribbles in it.
        peripheral_zone: Empty if no zone mask was given.
        lesion_free: (z,) the slices known to hold no lesion. One that is neither free nor marked is unknown.
    """

    lesion: Region
    gland: Region
    peripheral_zone: Region
    lesion_free: Mask


@dataclass(frozen=True, kw_only=True, eq=False)
class Truth:
    """What predictions are scored against, on the T2's grid. `gland` is empty unless a whole mask was given."""

    lesion: Region
    gland: Region


@dataclass(frozen=True)
class Dataset:
    folder: Path
    cases: tuple[Case, ...]

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not (folder / INDEX_NAME).is_file():
            raise InputError(f"{folder} is not a prepared data set: make one with `cspca prepare`.")
        return cls(folder, read_versioned(folder / INDEX_NAME, Index, newest=FORMAT_VERSION, error=InputError).cases)

    @property
    def folds(self) -> list[int]:
        return sorted({case.fold for case in self.cases})

    @cached_property
    def digest(self) -> str:
        """It follows the cases, their labels and a slice of their scans, and not where the data set lies."""
        digest = hashlib.sha256()
        for case in self.cases:
            facts = [case.name, case.patient, case.fold, case.annotation, case.simulated, case.psa_density]
            labels, truth = self.labels(case), self.truth(case)
            digest.update(msgspec.json.encode(facts) + labels.lesion_free.tobytes())
            for region in (labels.lesion, labels.gland, labels.peripheral_zone, truth.lesion):
                digest.update(msgspec.json.encode(region.box) + region.mask.tobytes())
            digest.update(self.exam(case).channels[:, case.grid.shape[0] // 2].tobytes())
        return digest.hexdigest()[:16]

    def exam(self, case: Case) -> WorkingExam:
        channels = np.load(case_folder(self.folder, case.name) / "channels.npy", mmap_mode="r")
        return WorkingExam(channels=channels, scales=case.scales, grid=case.grid, native=case.native)

    def labels(self, case: Case) -> Labels:
        with np.load(case_folder(self.folder, case.name) / "labels.npz") as arrays:
            regions = {name: _region(arrays, name) for name in ("lesion", "gland", "peripheral_zone")}
            return Labels(**regions, lesion_free=arrays["lesion_free"])

    def truth(self, case: Case) -> Truth:
        with np.load(case_folder(self.folder, case.name) / "truth.npz") as arrays:
            return Truth(lesion=_region(arrays, "lesion"), gland=_region(arrays, "gland"))


def case_folder(dataset: Path, name: str) -> Path:
    return dataset / "cases" / name


def write_case_arrays(folder: Path, exam: WorkingExam, labels: Labels, truth: Truth) -> None:
    with whole_file(folder / "channels.npy") as partial:
        np.save(partial, exam.channels)
    for file, record in (("labels.npz", labels), ("truth.npz", truth)):
        arrays: dict[str, Any] = {}
        for name, value in vars(record).items():
            arrays |= (
                {name: value.mask, f"{name}_start": value.box.start} if isinstance(value, Region) else {name: value}
            )
        with whole_file(folder / file) as partial:
            np.savez_compressed(partial, **arrays)


def _region(arrays: np.lib.npyio.NpzFile, name: str) -> Region:
    return Region.of(arrays[name], arrays[f"{name}_start"])
