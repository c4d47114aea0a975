"""A run folder, which remembers what it is a run of.

RUN/run.json                         the recipe, the data and the initial model
RUN/folds/<k>/checkpoint.pt          while the fold is being fitted
RUN/folds/<k>/step-<n>.safetensors   snapshots of its weights
RUN/folds/<k>/fit.json               once it is fitted
RUN/folds/<k>/choice.json            once its snapshots are scored
RUN/model, RUN/oof                   from the folds chosen so far
"""

from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock
from msgspec import Struct

from cspca.errors import CspcaError
from cspca.system.storage import read_versioned, write_json
from cspca_training.dataset import Dataset
from cspca_training.recipe import Recipe

FORMAT_VERSION = 1


class RunRecord(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    recipe: Recipe
    data: str
    initial_model: str | None


class Round(Struct, frozen=True, kw_only=True):
    """The mean of each loss term over the steps up to `step`."""

    step: int
    losses: dict[str, float]


class Fit(Struct, frozen=True, kw_only=True):
    snapshots: tuple[int, ...]
    rounds: tuple[Round, ...]


class Choice(Struct, frozen=True, kw_only=True):
    """The snapshot that a fold keeps, and the PI-CAI score of each that was compared."""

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

    def read_fit(self) -> Fit:
        return msgspec.json.decode(self.fit.read_bytes(), type=Fit)

    def read_choice(self) -> Choice:
        return msgspec.json.decode(self.choice.read_bytes(), type=Choice)


def run_lock(run: Path) -> FileLock:
    """Held while a job changes what the folds' jobs share."""
    return FileLock(run / ".lock")


def open_run(run: Path, recipe: Recipe, dataset: Dataset, *, initial_model: str | None) -> None:
    """Start a run, or check that the one in the folder is this one."""
    wanted, path = RunRecord(recipe=recipe, data=dataset.digest, initial_model=initial_model), run / "run.json"
    if run.is_file() or (any(run.glob("[!.]*")) and not path.exists()):
        raise CspcaError(f"{run} holds files but no run: choose a new or empty folder.")
    run.mkdir(parents=True, exist_ok=True)
    with run_lock(run):
        if not path.exists():
            write_json(path, wanted)
        found = read_versioned(path, RunRecord, newest=FORMAT_VERSION)
    if changed := _differences(found, wanted):
        raise CspcaError(
            f"{run} was started with another {', '.join(changed)}: repeat its command, or choose a new folder."
        )


def _differences(found: object, wanted: object, prefix: str = "") -> list[str]:
    if isinstance(found, Struct) and isinstance(wanted, Struct):
        return [
            difference
            for name in found.__struct_fields__
            for difference in _differences(getattr(found, name), getattr(wanted, name), f"{prefix}.{name}")
        ]
    return [] if found == wanted else [prefix.lstrip(".")]
