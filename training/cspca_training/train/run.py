"""A run folder, which remembers what it is a run of.

RUN/run.json                         the recipe, the data and the initial model
RUN/folds/<k>/checkpoint.pt          while the fold is being fitted
RUN/folds/<k>/step-<n>.safetensors   snapshots of its weights
RUN/folds/<k>/validation.json        their figures on the held-out cases
RUN/folds/<k>/fit.json               once it is fitted
RUN/folds/<k>/choice.json            once a snapshot is chosen
RUN/model, RUN/oof                   from the folds that have one
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import safetensors.torch
from filelock import FileLock, Timeout
from msgspec import Struct
from safetensors import SafetensorError
from torch import Tensor

from cspca.errors import CspcaError
from cspca.system.storage import read_versioned, write_json
from cspca_training.recipe import Recipe, recipe_from_format_1

FORMAT_VERSION = 2
RECORD_NAME = "run.json"

PREDICTION_FIELDS = ("recipe.view.search", "recipe.view.flip_averaging")
"""Fitting does not depend on these, so they may change while a run is under way."""

Record = TypeVar("Record")
Figures = dict[str, float]
"""A snapshot's figures on the held-out cases, by name. Those that the cases leave undefined are left out."""


class RunRecord(Struct, frozen=True, kw_only=True):
    """`data` and `initial_model` are digests. `started_in` is the format version that the run began with."""

    format_version: int = FORMAT_VERSION
    started_in: int = FORMAT_VERSION
    recipe: Recipe
    data: str
    initial_model: str | None


class Round(Struct, frozen=True, kw_only=True):
    """The mean of each loss term over the steps since the last round, up to `step`."""

    step: int
    losses: dict[str, float]


class FitRecord(Struct, frozen=True, kw_only=True):
    """`snapshots` are the steps that compete to be kept, and `validations` those that are to be scored."""

    snapshots: tuple[int, ...]
    validations: tuple[int, ...] = ()
    rounds: tuple[Round, ...]


class ChosenSnapshot(Struct, frozen=True, kw_only=True):
    """The snapshot that a fold keeps, and the score of each that was compared."""

    step: int
    scores: dict[int, float | None]


@dataclass(frozen=True)
class FoldFolder:
    run: Path
    fold: int

    @property
    def path(self) -> Path:
        return self.run / "folds" / str(self.fold)

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def fit(self) -> Path:
        return self.path / "fit.json"

    @property
    def choice(self) -> Path:
        return self.path / "choice.json"

    def snapshot(self, step: int) -> Path:
        return self.path / f"step-{step}.safetensors"

    def read_snapshot(self, step: int) -> dict[str, Tensor]:
        try:
            return safetensors.torch.load(self.snapshot(step).read_bytes())
        except (OSError, SafetensorError) as cause:
            raise self.damaged(self.snapshot(step)) from cause

    def read_fit(self) -> FitRecord:
        return self._read(self.fit, FitRecord)

    def read_choice(self) -> ChosenSnapshot:
        return self._read(self.choice, ChosenSnapshot)

    def read_validations(self) -> dict[int, Figures]:
        path = self.path / "validation.json"
        return self._read(path, dict[int, Figures]) if path.exists() else {}

    def add_validation(self, step: int, figures: Figures) -> None:
        write_json(self.path / "validation.json", self.read_validations() | {step: figures})

    def damaged(self, file: Path) -> CspcaError:
        return CspcaError(
            f"{file} is missing or damaged: restore it, or delete {self.path} to train fold {self.fold} again."
        )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other jobs out of this fold. The claim ends with the process, however that ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout as cause:
            raise CspcaError(
                f"Another job is training fold {self.fold} of {self.run}: let it finish, or choose another with --fold."
            ) from cause
        try:
            yield
        finally:
            lock.release()

    def _read(self, path: Path, kind: type[Record]) -> Record:
        try:
            return msgspec.json.decode(path.read_bytes(), type=kind)
        except (OSError, msgspec.DecodeError) as cause:
            raise self.damaged(path) from cause


def run_lock(run: Path) -> FileLock:
    """Held while a job changes what the folds' jobs share."""
    return FileLock(run / ".lock")


def read_run(run: Path) -> RunRecord:
    return read_versioned(run / RECORD_NAME, RunRecord, newest=FORMAT_VERSION, migrations={1: _from_format_1})


def open_run(run: Path, wanted: RunRecord) -> None:
    """Start a run, or check that the one in the folder is this one."""
    if run.is_file() or (any(run.glob("[!.]*")) and not (run / RECORD_NAME).exists()):
        raise CspcaError(f"{run} holds files but no run: choose a new or empty folder.")
    run.mkdir(parents=True, exist_ok=True)
    with run_lock(run):
        if not (run / RECORD_NAME).exists():
            write_json(run / RECORD_NAME, wanted)
        found = read_run(run)
    changed = [
        *_differences(found.recipe, wanted.recipe, "recipe"),
        *_differences(found.data, wanted.data, "data set"),
        *_differences(found.initial_model, wanted.initial_model, "initial model"),
    ]
    if changed:
        raise CspcaError(
            f"{run} was started with another {', '.join(changed)}: repeat its command, or choose a new folder."
        )


def _differences(found: object, wanted: object, name: str) -> list[str]:
    """The names of the fields that differ. One that the run left unset, as an earlier release does, is not compared."""
    if name in PREDICTION_FIELDS or found is msgspec.UNSET:
        return []
    if isinstance(found, Struct) and isinstance(wanted, Struct):
        return [
            difference
            for field in found.__struct_fields__
            for difference in _differences(getattr(found, field), getattr(wanted, field), f"{name}.{field}")
        ]
    return [] if found == wanted else [name]


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"started_in": 1, "recipe": recipe_from_format_1(fields.get("recipe", {}))}
