"""Training and scoring one row. Rows share no file, so several processes can fill one output folder."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from cspca.errors import InputError
from cspca.system.hardware import Device, device_name, select_device
from cspca.system.storage import write_json
from cspca_training.dataset import Dataset
from cspca_training.evaluation.folders import evaluate_folders
from cspca_training.evaluation.metrics import Metrics
from cspca_training.evaluation.predictions import open_predictions
from cspca_training.evaluation.scoring import score_case
from cspca_training.evaluation.truth import open_labels
from cspca_training.experiment.examples import write_examples
from cspca_training.experiment.models import Finder, load_finder, trained_folds
from cspca_training.experiment.plan import NamedSet, PlannedRow, digest
from cspca_training.experiment.results import Figures, Row, SetResult, examples_path, read_row, row_path
from cspca_training.recipe import RECIPE_NAMES, load_recipe
from cspca_training.train.run import FoldFolder
from cspca_training.train.training import train

WRITTEN_FILES = ("tables.md", "tables.csv", "folds.csv", "sweep.csv", "figure-?.png")

log = logging.getLogger(__name__)


def run_rows(rows: Sequence[PlannedRow], out: Path, *, device: Device) -> list[Row]:
    """Do whatever `out` still lacks of each row."""
    _check_folder(out)
    earlier = [_earlier(row, out) for row in rows]
    return [_run(row, done, out, device) for row, done in zip(rows, earlier, strict=True)]


def _check_folder(out: Path) -> None:
    """Refuse a folder in which the tables and figures would replace files that are not an experiment's."""
    is_ours = (out / "runs").is_dir() or (out / "results").is_dir()
    in_the_way = [path for pattern in WRITTEN_FILES for path in out.glob(pattern)]
    if in_the_way and not is_ours:
        raise InputError(f"{in_the_way[0]} is no experiment's, and would be replaced: name another output folder.")


def _earlier(planned: PlannedRow, out: Path) -> Row | None:
    path = row_path(out, planned.name)
    if not path.exists():
        return None
    row = read_row(path)
    if not _is_of(row, planned):
        raise InputError(f"{path} was made with other recipe settings: repeat them, or choose another output folder.")
    if (row.training_set, row.validation.digest) != (planned.training.name, planned.training.dataset.digest):
        raise InputError(f"{path} was trained on other exams or labels: name those, or choose another output folder.")
    return row


def _is_of(row: Row, planned: PlannedRow) -> bool:
    """Whether a row is of the planned recipe. One from an earlier release has another digest, but the same settings."""
    if row.recipe_digest == digest(planned.recipe):
        return True
    is_built_in = row.recipe in RECIPE_NAMES and planned.recipe == load_recipe(row.recipe, row.overrides)
    return is_built_in and row.recipe == planned.recipe.name


def _run(planned: PlannedRow, row: Row | None, out: Path, device: Device) -> Row:
    model = out / "runs" / planned.name / "model"
    if row is None or not {*planned.folds, *trained_folds(model)} <= set(row.validation.folds):
        row = _cross_validate(planned, model, out, device, spent=row.training_seconds if row else 0.0)
        write_json(row_path(out, row.name), row)
    for test in planned.tests:
        if test.name not in row.sets or row.sets[test.name].digest != test.dataset.digest:
            row = replace(row, sets=row.sets | {test.name: _test(row, model, test, out, device)})
            write_json(row_path(out, row.name), row)
    log.info("%s: done", row.name)
    return row


def _cross_validate(planned: PlannedRow, model: Path, out: Path, device: Device, *, spent: float) -> Row:
    dataset, run, start = planned.training.dataset, model.parent, time.monotonic()
    log.info("%s: training folds %s on %s", planned.name, list(planned.folds), planned.training.name)
    train(dataset.folder, run, planned.recipe, folds=planned.folds, name=planned.name, device=device)
    seconds = spent + time.monotonic() - start
    folds = trained_folds(model)
    first_cases = [case for case in dataset.cases if case.fold == folds[0]]
    find = load_finder(model, fold=folds[0], device=device)
    write_examples(examples_path(out, planned.name, planned.training.name), find, dataset, first_cases)
    return Row(
        name=planned.name,
        recipe=planned.recipe.name,
        recipe_digest=digest(planned.recipe),
        overrides=dict(planned.overrides),
        training_set=planned.training.name,
        steps=max(FoldFolder(run, fold).read_fit().snapshots[-1] for fold in folds),
        batch=planned.recipe.schedule.batch,
        hardware=device_name(select_device(device)),
        training_seconds=round(seconds, 1),
        sets={planned.training.name: _result(planned.training, _out_of_fold_figures(run, dataset, folds))},
    )


def _out_of_fold_figures(run: Path, dataset: Dataset, folds: Sequence[int]) -> dict[int, Figures]:
    """Each fold's figures from RUN/oof, since the model's own ranking and calibration have seen those cases."""
    (evaluation,) = evaluate_folders([open_predictions(run / "oof")], open_labels(dataset.folder), subset=True)
    fold_of = {case.name: case.fold for case in dataset.cases}
    cases = evaluation.metrics.cases
    return {fold: Figures.of(Metrics([case for case in cases if fold_of[case.name] == fold])) for fold in folds}


def _test(row: Row, model: Path, test: NamedSet, out: Path, device: Device) -> SetResult:
    log.info("%s: testing on %s", row.name, test.name)
    dataset = test.dataset
    finders = {fold: load_finder(model, fold=fold, device=device) for fold in row.validation.folds}
    write_examples(examples_path(out, row.name, test.name), finders[min(finders)], dataset, dataset.cases)
    folds = {fold: _figures(find, dataset) for fold, find in finders.items()}
    ensemble = _figures(load_finder(model, device=device), dataset) if len(folds) > 1 else None
    return _result(test, folds, ensemble)


def _figures(find: Finder, dataset: Dataset) -> Figures:
    cases = []
    for case in dataset.cases:
        found = find(dataset, case)
        cases.append(score_case(case, dataset.truth(case), found.likelihood, found.detections, found.gland))
    return Figures.of(Metrics(cases))


def _result(scored: NamedSet, folds: dict[int, Figures], ensemble: Figures | None = None) -> SetResult:
    cases = scored.dataset.cases
    return SetResult(
        digest=scored.dataset.digest,
        cases=len(cases),
        positive_cases=sum(case.positive for case in cases),
        simulated_cases=sum(case.simulated for case in cases),
        folds=folds,
        ensemble=ensemble,
    )
