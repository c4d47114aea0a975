"""Changing a data set only when the new one is whole. Until then, new cases wait in a hidden folder inside it."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cspca.errors import InputError
from cspca.system.storage import write_json
from cspca_training.dataset import (
    CHANNELS_NAMES,
    INDEX_NAME,
    LABELS_NAMES,
    TRUTH_NAME,
    Case,
    Dataset,
    Index,
    case_folder,
)
from cspca_training.preparation.record import RECORD_NAME

MARKER_NAME = ".cspca-dataset"
STAGING_NAME = ".staging"
ARRAY_NAMES = (*CHANNELS_NAMES.values(), *LABELS_NAMES.values(), TRUTH_NAME)


@dataclass(frozen=True)
class Staging:
    """A data set's folder, with the cases that it held before this run."""

    dataset: Path
    earlier: tuple[Case, ...]

    @classmethod
    def claim(cls, dataset: Path, names: set[str]) -> Self:
        """Make sure that nothing is written over but an earlier data set of these cases, finished or not."""
        earlier = _earlier_cases(dataset)
        is_ours = earlier or (dataset / MARKER_NAME).exists()
        if dataset.is_file() or (not is_ours and any(dataset.glob("[!.]*"))):
            raise InputError(f"{dataset} already holds something other than a data set: name a new folder.")
        if earlier and not names & {case.name for case in earlier}:
            raise _other_exams(dataset)
        if not is_ours:
            dataset.mkdir(parents=True, exist_ok=True)
            (dataset / MARKER_NAME).touch()
        return cls(dataset, earlier)

    @property
    def folder(self) -> Path:
        """Where new cases are written, in a data set's layout. An interrupted run's are found there again."""
        return self.dataset / STAGING_NAME

    def commit(self, cases: Sequence[Case], *, staged: set[str]) -> None:
        """Make these cases the data set. Those named in `staged` are moved in."""
        known = {case.voxel_hash for case in self.earlier} - {None}
        if known and not known & {case.voxel_hash for case in cases}:
            raise _other_exams(self.dataset)
        if staged:  # if this is cut short, no index describes arrays that are no longer its own
            (self.dataset / INDEX_NAME).unlink(missing_ok=True)
        for name in staged:
            _move_case(case_folder(self.folder, name), case_folder(self.dataset, name))
        write_json(self.dataset / INDEX_NAME, Index(cases=tuple(cases)))
        self.discard()

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _earlier_cases(dataset: Path) -> tuple[Case, ...]:
    """The cases of a finished data set. A damaged index has none, but one from a later release is refused."""
    if not ((dataset / "cases").is_dir() and (dataset / INDEX_NAME).exists()):
        return ()
    try:
        return Dataset.open(dataset).cases
    except InputError as error:
        if error.__cause__ is None:
            raise
        return ()


def _move_case(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in (RECORD_NAME, *ARRAY_NAMES):
        (target / name).unlink(missing_ok=True)
    for name in (*ARRAY_NAMES, RECORD_NAME):
        if (source / name).exists():
            (source / name).replace(target / name)


def _other_exams(dataset: Path) -> InputError:
    return InputError(f"{dataset} holds a data set of other exams, which would be lost: name a new folder.")
