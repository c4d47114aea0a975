"""What an experiment keeps of each row of its tables. Tables and figures are drawn from these files alone.

OUT/results/<row>.json                 `Row`
OUT/results/examples/<row>/<set>.npz   slices for figure 3
OUT/runs/<row>                         the run folder, as from `cspca train`
"""

from pathlib import Path
from statistics import fmean, stdev
from typing import Self

from msgspec import Struct

from cspca.errors import InputError
from cspca.system.storage import read_versioned
from cspca_training.evaluation.metrics import MASK_METRICS, Counts, Metric, Metrics

FORMAT_VERSION = 1
ROW_METRICS = (Metric.AUROC, *MASK_METRICS, Metric.GLAND_DICE)


class Figures(Struct, frozen=True, kw_only=True):
    """One model's figures on one set of cases."""

    metrics: dict[Metric, float | None]
    counts: Counts

    @classmethod
    def of(cls, metrics: Metrics) -> Self:
        return cls(metrics={metric: metrics[metric] for metric in ROW_METRICS}, counts=metrics.counts)


class Cell(Struct, frozen=True, kw_only=True):
    """One entry of a table: the mean and sample standard deviation over folds, and the ensemble's value."""

    mean: float | None = None
    sd: float | None = None
    ensemble: float | None = None


class SetResult(Struct, frozen=True, kw_only=True):
    """A row on one data set: each fold on its validation cases, or each fold and the ensemble on an outside set."""

    digest: str
    cases: int
    positive_cases: int
    simulated_cases: int
    folds: dict[int, Figures]
    ensemble: Figures | None = None

    def values(self, metric: Metric) -> list[float]:
        """The metric in the folds where it is defined."""
        values = [fold.metrics[metric] for fold in self.folds.values()]
        return [value for value in values if value is not None]

    def cell(self, metric: Metric) -> Cell:
        values = self.values(metric)
        return Cell(
            mean=fmean(values) if values else None,
            sd=stdev(values) if len(values) > 1 else None,
            ensemble=self.ensemble.metrics[metric] if self.ensemble else None,
        )


class Row(Struct, frozen=True, kw_only=True):
    """One recipe, cross-validated on `training_set`.

    Attributes:
        recipe_digest: Changes with any field of the recipe, and with the fields that a release adds.
        overrides: The fields that differ from the named recipe.
        steps: The most that any fold trained for, each of `batch` samples.
        training_seconds: Wall time in training, over the calls that ran to their end.
        sets: By name, with `training_set` first.
    """

    format_version: int = FORMAT_VERSION
    name: str
    recipe: str
    recipe_digest: str
    overrides: dict[str, object]
    training_set: str
    steps: int
    batch: int
    hardware: str
    training_seconds: float
    sets: dict[str, SetResult]

    @property
    def validation(self) -> SetResult:
        return self.sets[self.training_set]


def row_path(out: Path, row: str) -> Path:
    return out / "results" / f"{row}.json"


def examples_path(out: Path, row: str, dataset: str) -> Path:
    return out / "results" / "examples" / row / f"{dataset}.npz"


def read_row(path: Path) -> Row:
    return read_versioned(path, Row, newest=FORMAT_VERSION, error=InputError)


def read_rows(out: Path) -> list[Row]:
    paths = sorted((out / "results").glob("[!.]*.json"))
    if not paths:
        raise InputError(f"{out} has no results/*.json: name the output folder of `cspca experiment`.")
    return [read_row(path) for path in paths]
