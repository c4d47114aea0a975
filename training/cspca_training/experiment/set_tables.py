"""Our results and the paper's printed ones, in one form: for each data set, a grid of cells by row and metric."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import msgspec

from cspca.errors import InputError
from cspca_training.evaluation.metrics import Metric
from cspca_training.experiment.names import REFERENCE, ROW_LABELS, SCRIBBLE_RECIPE, SCRIBBLES
from cspca_training.experiment.results import ROW_METRICS, Cell, Row, SetResult

Grid = Mapping[str, Mapping[Metric, Cell]]

MAIN_METRICS = (Metric.SENSITIVITY_AT_1FP, Metric.AP, Metric.AUROC)
RANDOM_VALID = f"{SCRIBBLES}-random-valid"


@dataclass(frozen=True, kw_only=True)
class SetTable:
    """Every row's results on one data set, beside those that the paper prints for `paper_set`."""

    name: str
    outside: bool
    results: Mapping[str, SetResult]
    paper_set: str

    @cached_property
    def ours(self) -> Grid:
        return {row: {metric: result.cell(metric) for metric in ROW_METRICS} for row, result in self.results.items()}

    @property
    def paper(self) -> Grid:
        return printed()[self.paper_set]

    @property
    def simulated(self) -> bool:
        return any(result.simulated_cases for result in self.results.values())

    @property
    def title(self) -> str:
        return self.name + (" (simulated)" if self.simulated else "")

    @property
    def main_rows(self) -> list[str]:
        return [row for row in self.results if not row.startswith(f"{SCRIBBLES}-")]

    @property
    def scribble_rows(self) -> list[str]:
        return [row for row in self.results if row.startswith(f"{SCRIBBLES}-")]


@cache
def printed() -> dict[str, Grid]:
    """The paper's tables 2 to 7, by data set."""
    tables = tomllib.loads(Path(__file__).with_name("printed.toml").read_text(encoding="utf-8"))
    return dict(msgspec.convert(tables, dict[str, dict[str, dict[Metric, Cell]]]))


def cell_of(grid: Grid, row: str, metric: Metric) -> Cell:
    return grid.get(row, {}).get(metric, Cell())


def tabulate(rows: Sequence[Row]) -> list[SetTable]:
    """The training set, then the outside sets. Each gets the paper's set that is most like it."""
    references = [row for row in rows if row.name == f"{REFERENCE}-{row.training_set}"]
    order = {name: place for place, name in enumerate(ROW_LABELS)}
    models = sorted((row for row in rows if row not in references), key=lambda row: order.get(row.name, len(order)))
    if len({row.training_set for row in models}) > 1:
        raise InputError("These results come from different training sets: keep each experiment in its own folder.")
    results: dict[str, dict[str, SetResult]] = {}
    for row in models:
        for name, result in row.sets.items():
            if row.name == SCRIBBLE_RECIPE and any(other.name.startswith(f"{SCRIBBLES}-") for other in models):
                results.setdefault(name, {})[RANDOM_VALID] = result
            results.setdefault(name, {})[row.name] = result
    for row in references:
        results.setdefault(row.training_set, {})[REFERENCE] = row.validation
    return [_set_table(name, by_row, models) for name, by_row in results.items()]


def _set_table(name: str, results: Mapping[str, SetResult], models: Sequence[Row]) -> SetTable:
    if len({result.digest for result in results.values()}) > 1:
        raise InputError(f"The rows were scored on different versions of {name}: run every row again with this one.")
    outside = all(row.training_set != name for row in models)
    paper_set = "PI-CAI"
    if outside:
        paper_set = "Prostate158" if "158" in name else "private"
    return SetTable(name=name, outside=outside, results=results, paper_set=paper_set)
