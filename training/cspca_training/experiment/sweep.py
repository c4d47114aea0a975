"""A grid search over recipe fields. Each point is a row of an experiment with no test sets."""

import json
import logging
import math
import shlex
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from msgspec.structs import asdict

from cspca.errors import InputError
from cspca.system.hardware import Device
from cspca.writers.table import Cell, write_table
from cspca_training.evaluation.metrics import Metric
from cspca_training.experiment.plan import NamedSet, digest, plan_row
from cspca_training.experiment.results import ROW_METRICS, Row
from cspca_training.experiment.running import run_rows
from cspca_training.recipe import Recipe, load_recipe
from cspca_training.recipes.sections import Objective

log = logging.getLogger(__name__)

Grid = Mapping[str, Sequence[object]]

MOST_POINTS = 1000
OPTIMISER = {
    "schedule.learning_rate": [1e-4, 3.16e-4, 1e-3, 3.16e-3, 1e-2],
    "schedule.weight_decay": [1e-5, 1e-4, 1e-3, 1e-2],
}
CONSTRAINT_WEIGHTS = {2: [1e-5, 1e-4, 1e-3, 1e-2], 3: [1e-9, 1e-8, 1e-7, 1e-6, 1e-5]}
LESION_BOUNDS = {
    2: list(product([5, 10], [100, 200, 300, 400, 500, 600])),
    3: list(product([10, 30, 50, 70, 100], [1500, 2000, 2500, 3000, 3500, 4000, 5000, 6000])),
}


def paper_grid(recipe: Recipe) -> Grid:
    """Appendix C's values for this kind of recipe. With common bounds only those vary; the rest comes from IT."""
    if recipe.boxes or recipe.loss.objective is not Objective.SIZE:
        return OPTIMISER
    if recipe.loss.lesion_bounds is None:
        return OPTIMISER | {"loss.constraint_weight": CONSTRAINT_WEIGHTS[recipe.view.dimensions]}
    return {"loss.lesion_bounds": LESION_BOUNDS[recipe.view.dimensions]}


def sweep(
    dataset: NamedSet,
    recipe: str,
    out: Path,
    *,
    vary: Mapping[str, object],
    overrides: Mapping[str, object],
    folds: Sequence[int] | None,
    device: Device,
) -> None:
    """Train every combination, by default on the first fold, and rank them in `out`/sweep.csv by PI-CAI score."""
    base = load_recipe(recipe, overrides)
    grid = _checked(vary or {field: values for field, values in paper_grid(base).items() if field not in overrides})
    combinations = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    points = {digest(point): point for point in combinations}
    folds = folds or dataset.dataset.folds[:1]
    planned = [
        plan_row(recipe, dataset, name=f"{base.name}-{key}", folds=folds, overrides={**overrides, **point})
        for key, point in points.items()
    ]
    log.info("Sweeping %d points of %s", len(planned), ", ".join(grid))
    rows = sorted(run_rows(planned, out, device=device), key=lambda row: -(_score(row) or 0))
    records = [_record(row, grid) for row in rows]
    write_table(out / "sweep.csv", list(records[0]), records)
    best = _score(rows[0])
    if best is None:
        log.info("The PI-CAI score is undefined on these folds, so %s is not ranked.", out / "sweep.csv")
        return
    options = (f"--set {shlex.quote(f'{field}={_written(rows[0].overrides[field])}')}" for field in grid)
    log.info("The best in %s has a PI-CAI score of %.3f: %s", out / "sweep.csv", best, " ".join(options))


def _checked(vary: Mapping[str, object]) -> Grid:
    grid = {field: values for field, values in vary.items() if isinstance(values, list) and values}
    wrong = sorted(vary.keys() - grid.keys())
    if wrong:
        raise InputError(f"--vary {wrong[0]} needs a list of values: write --vary '{wrong[0]}=[1, 2]', quoting words.")
    points = math.prod(map(len, grid.values()))
    if points > MOST_POINTS:
        raise InputError(f"The grid has {points} points, over the limit of {MOST_POINTS}: vary fewer values at once.")
    return grid


def _score(row: Row) -> float | None:
    return row.validation.cell(Metric.SCORE).mean


def _written(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _record(row: Row, grid: Grid) -> dict[str, Cell]:
    counts = [asdict(fold.counts) for fold in row.validation.folds.values()]
    return {
        "row": row.name,
        **{field: _written(row.overrides[field]) for field in grid},
        **{str(metric): row.validation.cell(metric).mean for metric in ROW_METRICS},
        **{name: sum(fold[name] for fold in counts) for name in counts[0]},
        "simulated": row.validation.simulated_cases > 0,
    }
