"""The prepared data set: what `cspca prepare` writes and every recipe trains from. It needs no SimpleITK.

DATASET/dataset.json                     the index
DATASET/cases/<name>/channels.npy        `WorkingExam.channels` at `SPACING`, memory-mapped on reading
DATASET/cases/<name>/labels.npz          `Labels`, on the same grid
DATASET/cases/<name>/channels-fine.npy   both again at `FINE_SPACING`, if the case has `fine_scales`
DATASET/cases/<name>/labels-fine.npz
DATASET/cases/<name>/truth.npz           `Truth`, on the T2's grid
"""

import hashlib
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cspca.errors import InputError
from cspca.imaging.clinical import MOST_LONE_DENSITY, Clinical
from cspca.imaging.geometry import NOTHING, Geometry, Mask, Region
from cspca.imaging.working import FINE_SPACING, SPACING, WorkingExam, working_grid
from cspca.system.storage import read_versioned, whole_file
from cspca_training.labels.grids import (
    respaced_lesions,
    respaced_region,
    respaced_scribbles,
    respaced_slices,
    unmarked_slices,
    without,
)

FORMAT_VERSION = 2
INDEX_NAME = "dataset.json"
CHANNELS_NAMES: Mapping[tuple[float, ...], str] = {SPACING: "channels.npy", FINE_SPACING: "channels-fine.npy"}
LABELS_NAMES: Mapping[tuple[float, ...], str] = {SPACING: "labels.npz", FINE_SPACING: "labels-fine.npz"}
TRUTH_NAME = "truth.npz"


class Annotation(StrEnum):
    """What is known of a case's lesions."""

    MASK = "mask"
    SCRIBBLES = "scribbles"
    NEGATIVE = "negative"
    POSITIVE = "positive"
    """There is a lesion, and nothing says where."""
    MODEL_SCRIBBLES = "model-labelled scribbles"
    """There is a lesion, and a model guessed where. The guess is trained on, and is never truth."""

    @property
    def is_complete(self) -> bool:
        """Whether every voxel that is not marked is known to be free of lesion."""
        return self in (Annotation.MASK, Annotation.NEGATIVE)

    @property
    def locates_lesions(self) -> bool:
        """Whether `Truth.lesion` can judge a candidate. If not, the case counts for case-level figures alone."""
        return self not in (Annotation.POSITIVE, Annotation.MODEL_SCRIBBLES)


class GlandSource(StrEnum):
    """What `Labels.gland` holds."""

    MASK = "mask"
    MODEL = "model"
    """A whole mask, model-labelled by cspca. It is never used as truth."""
    SCRIBBLES = "scribbles"


class Case(Struct, frozen=True, kw_only=True):
    """One labelled exam. All of a patient's cases share a fold.

    Attributes:
        lesions: How many whole lesions or separate scribbles its truth has.
        proposed: How many of its scribbles a model proposed and a reader accepted.
        psa_density: As given, or from a given volume. With `psa` alone, prediction measures the volume.
        scales: `WorkingExam.scales` at `SPACING`.
        fine_scales: The same at `FINE_SPACING`, or None if the case is not stored at that spacing.
        grid: The working grid on which `Dataset` gives this case's exam and labels.
        native: The T2's own grid.
        voxel_hash: `Exam.voxel_hash`. Format 1 has none.
        diffusion_shift_mm: How far the diffusion scans were moved to line up with the T2.
    """

    name: str
    patient: str
    fold: int
    annotation: Annotation
    gland_source: GlandSource
    lesions: int
    proposed: int = 0
    simulated: bool
    psa_density: float | None
    psa: float | None = None
    age: float | None = None
    scales: tuple[float, ...]
    fine_scales: tuple[float, ...] | None = None
    grid: Geometry
    native: Geometry
    voxel_hash: str | None = None
    diffusion_shift_mm: tuple[float, ...] | None = None

    @property
    def positive(self) -> bool:
        return self.annotation is not Annotation.NEGATIVE

    @property
    def clinical(self) -> Clinical:
        """What prediction is given. A density is capped at the highest that `Clinical` takes by itself."""
        if self.psa_density:
            return Clinical(psa_density=min(self.psa_density, MOST_LONE_DENSITY), age=self.age)
        return Clinical(psa=self.psa, age=self.age)

    def at(self, spacing: tuple[float, ...]) -> Self:
        """The case on the working grid of a spacing."""
        return self if spacing == self.grid.spacing else replace(self, grid=working_grid(self.native, spacing))


class Index(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    cases: tuple[Case, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Labels:
    """Annotations on the working grid.

    Attributes:
        lesion: Whole lesions, or scribbles in them, as the case's annotation says.
        gland: The whole gland, or scribbles in it.
        peripheral_zone: From a zone mask, or model-labelled along with the gland. Otherwise empty.
        lesion_free: (z,) the slices known to hold no lesion. One that is neither free nor marked is unknown.
        benign: Voxels known not to be lesion, such as those of a candidate that a reader rejected.
        scribbles: A reader's scribbles in a case that has a mask too. Empty in any other case.
    """

    lesion: Region
    gland: Region
    peripheral_zone: Region
    lesion_free: Mask
    benign: Region = NOTHING
    scribbles: Region = NOTHING


@dataclass(frozen=True, kw_only=True, eq=False)
class Truth:
    """What predictions are scored against, on the T2's grid. It holds only what the user gave."""

    lesion: Region
    gland: Region


@dataclass(frozen=True)
class Dataset:
    """A data set's cases. Each one's exam and labels come on that case's `grid`."""

    folder: Path
    cases: tuple[Case, ...]

    @classmethod
    def open(cls, folder: str | PathLike[str]) -> Self:
        """The data set in a folder, at `SPACING`."""
        index = Path(folder, INDEX_NAME)
        if not index.is_file():
            raise InputError(f"{folder} is not a prepared data set: make one with `cspca prepare`.")
        return cls(Path(folder), read_versioned(index, Index, newest=FORMAT_VERSION, error=InputError).cases)

    def at(self, spacing: tuple[float, ...]) -> Self:
        """The same data set, with the same digest, on the working grids of a spacing."""
        return type(self)(self.folder, tuple(case.at(spacing) for case in self.cases))

    @property
    def folds(self) -> list[int]:
        return sorted({case.fold for case in self.cases})

    @cached_property
    def digest(self) -> str:
        """A hash of the cases, their labels and a slice of their scans. It ignores where the data set lies."""
        digest = hashlib.sha256()
        for case in self.at(SPACING).cases:
            facts = [case.name, case.patient, case.fold, case.annotation, case.simulated, case.psa_density]
            facts += [{"psa": case.psa, "age": case.age}] if case.psa or case.age else []
            labels, truth = self.labels(case), self.truth(case)
            regions = [labels.lesion, labels.gland, labels.peripheral_zone, truth.lesion]
            regions += [labels.benign, labels.scribbles] if labels.benign.voxels or labels.scribbles.voxels else []
            digest.update(msgspec.json.encode(facts) + labels.lesion_free.tobytes())
            for region in regions:
                digest.update(msgspec.json.encode(region.box) + region.mask.tobytes())
            digest.update(self.exam(case).channels[:, case.grid.shape[0] // 2].tobytes())
        return digest.hexdigest()[:16]

    def exam(self, case: Case) -> WorkingExam:
        """The case's scans. They are memory-mapped at a stored spacing, and interpolated at any other."""
        grid = _stored_grid(case)
        with self._reading(case, CHANNELS_NAMES[grid.spacing]) as path:
            channels = np.load(path, mmap_mode="r")
        scales = case.fine_scales if case.fine_scales and grid.spacing == FINE_SPACING else case.scales
        stored = WorkingExam(
            channels=channels, scales=scales, grid=grid, native=case.native, voxel_hash=case.voxel_hash
        )
        return stored.respaced(case.grid.spacing)

    def labels(self, case: Case) -> Labels:
        grid = _stored_grid(case)
        with self._reading(case, LABELS_NAMES[grid.spacing]) as path:
            stored = Labels(**_read_arrays(path))
        return stored if grid == case.grid else _respaced(stored, case, grid)

    def truth(self, case: Case) -> Truth:
        with self._reading(case, TRUTH_NAME) as path:
            return Truth(**_read_arrays(path))

    def has_zones(self, cases: Iterable[Case]) -> bool:
        """Whether the peripheral zone can be learnt from any of these cases."""
        whole = (case for case in cases if case.gland_source is not GlandSource.SCRIBBLES)
        return any(self.labels(case).peripheral_zone.voxels for case in whole)

    def check_files(self) -> None:
        """Raise `InputError` for the first file that is missing or damaged."""
        for case in self.cases:
            self.truth(case)
            for spacing in (SPACING, FINE_SPACING) if case.fine_scales else (SPACING,):
                self.exam(case.at(spacing))
                self.labels(case.at(spacing))

    @contextmanager
    def _reading(self, case: Case, name: str) -> Iterator[Path]:
        path = case_folder(self.folder, case.name) / name
        try:
            yield path
        except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as cause:
            raise InputError(f"{path} is missing or damaged: run `cspca prepare` again to repair it.") from cause


def case_folder(dataset: Path, name: str) -> Path:
    return dataset / "cases" / name


def write_case_arrays(folder: Path, exam: WorkingExam, labels: Labels, truth: Truth) -> None:
    """Write a case that is stored at one spacing."""
    write_channels(folder, exam)
    write_labels(folder, {exam.grid.spacing: labels}, truth)


def write_channels(folder: Path, exam: WorkingExam) -> None:
    with whole_file(folder / CHANNELS_NAMES[exam.grid.spacing]) as partial:
        np.save(partial, exam.channels)


def write_labels(folder: Path, by_spacing: Mapping[tuple[float, ...], Labels], truth: Truth) -> None:
    for spacing, labels in by_spacing.items():
        _write_arrays(folder / LABELS_NAMES[spacing], labels)
    _write_arrays(folder / TRUTH_NAME, truth)


def _stored_grid(case: Case) -> Geometry:
    """The stored grid that a case's own is made from, as `to_working_grid` would make it."""
    return case.at(FINE_SPACING if case.fine_scales and case.grid.spacing != SPACING else SPACING).grid


def _respaced(labels: Labels, case: Case, source: Geometry) -> Labels:
    move_lesions = respaced_lesions if case.annotation is Annotation.MASK else respaced_scribbles
    move_gland = respaced_scribbles if case.gland_source is GlandSource.SCRIBBLES else respaced_region
    lesion = move_lesions(labels.lesion, source, case.grid)
    benign = respaced_scribbles(labels.benign, source, case.grid)
    unmarked = unmarked_slices(lesion, case.grid)
    known = case.annotation.is_complete or respaced_slices(labels.lesion_free, source, case.grid)
    return Labels(
        lesion=lesion,
        gland=move_gland(labels.gland, source, case.grid),
        peripheral_zone=respaced_region(labels.peripheral_zone, source, case.grid),
        lesion_free=unmarked & known,
        benign=without(benign, lesion),
        scribbles=respaced_scribbles(labels.scribbles, source, case.grid),
    )


def _write_arrays(path: Path, record: Labels | Truth) -> None:
    """A region is stored as its mask, and the index of its first voxel under `<name>_start`."""
    arrays: dict[str, Any] = {}
    for name, value in vars(record).items():
        arrays |= {name: value.mask, f"{name}_start": value.box.start} if isinstance(value, Region) else {name: value}
    with whole_file(path) as partial:
        np.savez_compressed(partial, **arrays)


def _read_arrays(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, np.load(file) as arrays:
        return {
            name: Region.of(arrays[name], arrays[f"{name}_start"]) if f"{name}_start" in arrays else arrays[name]
            for name in arrays
            if not name.endswith("_start")
        }
