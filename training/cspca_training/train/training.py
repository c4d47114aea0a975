"""`cspca train`: fit the folds, then turn those that are done into a model."""

import gc
import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

from cspca.errors import CspcaError
from cspca.system.hardware import Device, device_name
from cspca.system.ranks import Rank
from cspca_training.boxes.training import check_box_recipe
from cspca_training.dataset import Annotation, GlandSource
from cspca_training.labels.notes import label_notes
from cspca_training.recipe import Recipe
from cspca_training.recipes.sections import Objective
from cspca_training.train.distributed import process_group
from cspca_training.train.fitting.loop import Validate, fit_fold
from cspca_training.train.job import Job
from cspca_training.train.run import open_run

log = logging.getLogger(__name__)


def train(
    dataset: str | PathLike[str],
    run: str | PathLike[str],
    recipe: str | PathLike[str] | Recipe | None = None,
    *,
    overrides: Mapping[str, object] | None = None,
    folds: Sequence[int] | None = None,
    init: str | PathLike[str] | None = None,
    name: str | None = None,
    device: Device | str = Device.AUTO,
    fit_only: bool = False,
) -> Path:
    """Train the folds that are not done yet, and write `run`/model and `run`/oof from all that are.

    Args:
        dataset: A prepared data set.
        run: A new folder, or one that the same recipe, data and initial model were started in.
        recipe: A built-in recipe's name or a TOML file. By default the initial model's own, or else "default".
        overrides: Changes to the recipe, such as `{"schedule.steps": 100}`.
        folds: Train only these. Other jobs may train the others in the same folder at the same time.
        init: A model folder to fine-tune, or "starter".
        name: What results call the model; by default the run folder's name.
        device: "auto", "cpu" or "cuda".
        fit_only: Fit the weights, and leave out all scoring, which needs SimpleITK.

    Returns:
        The model folder, for `Detector.load`. With `fit_only` it is not written yet.
    """
    job = Job.of(dataset, run, recipe, overrides=overrides, init=init, name=name, device=device)
    chosen = list(dict.fromkeys(folds or job.dataset.folds))
    with process_group(job.device) as rank:
        job.dataset.check_files()
        _check(job, chosen, rank)
        open_run(job.run, job.record)
        _fit(job, chosen, rank, validate=None if fit_only or job.recipe.boxes else _validation())
    if rank.number == 0 and fit_only:
        log.info("Fitted. Run the same command without --fit-only to write the model.")
    elif rank.number == 0:
        _finish(job, chosen)
    return job.run / "model"


def _fit(job: Job, folds: Sequence[int], rank: Rank, *, validate: Validate | None) -> None:
    """All folds are claimed at the start, so that a clash with another job shows then, and not hours later."""
    unfitted = [fold for fold in folds if not job.folder(fold).fit.exists()]
    with ExitStack() as claims:
        if unfitted and rank.number == 0:
            for fold in unfitted:
                claims.enter_context(job.folder(fold).claimed())
            _announce(job, unfitted, rank)
        for done, fold in enumerate(unfitted, start=1):
            fit_fold(job, fold, rank=rank, validate=validate, later_folds=len(unfitted) - done)
            gc.collect()  # its samples and network lie in reference cycles, and the next fold needs their memory


def _validation() -> Validate:
    from cspca_training.train.finishing.validation import validate

    return validate


def _finish(job: Job, folds: Sequence[int]) -> None:
    from cspca_training.boxes.results import write_box_results
    from cspca_training.train.finishing.assembly import finish

    if job.recipe.boxes:
        write_box_results(job)
    else:
        finish(job, folds)


def _announce(job: Job, folds: Sequence[int], rank: Rank) -> None:
    """Log the plan. Each fold adds its steps once its cases are loaded, and the time once a few steps are timed."""
    recipe, cases = job.recipe, job.dataset.cases
    start = f"Fine-tuning {job.initial.manifest.name}" if job.initial else "Training"
    processes = f", in {rank.count} processes" if rank.count > 1 else ""
    log.info("%s with the recipe %s. Device: %s%s.", start, recipe.name, device_name(job.device), processes)
    positives = sum(case.positive for case in cases)
    log.info("%d exams, %d of them positive. Folds to train: %s.", len(cases), positives, ", ".join(map(str, folds)))
    for note in label_notes(job.dataset, cases, recipe):
        log.info("%s", note)
    unmarked = sum(case.annotation is Annotation.POSITIVE for case in cases)
    if unmarked:
        log.info("%d positive exams have no marks: they are scored, but not trained on.", unmarked)
    if job.held_back_cases:
        log.info("%d exams are kept from every fold, to calibrate the ensemble.", len(job.held_back_cases))


def _check(job: Job, folds: Sequence[int], rank: Rank) -> None:
    dataset, recipe = job.dataset, job.recipe
    if recipe.boxes and job.initial:
        raise CspcaError(f"{recipe.name} is a box detector, which cannot be fine-tuned: leave out --init.")
    if recipe.boxes:
        check_box_recipe(recipe, dataset)
    if len(dataset.folds) < 2:
        raise CspcaError(f"{dataset.folder} has fewer than two folds: prepare at least two patients.")
    for fold in folds:
        if fold not in dataset.folds:
            raise CspcaError(f"{dataset.folder} has no fold {fold}: choose from {dataset.folds}.")
        if not job.training_cases(fold):
            raise CspcaError(f"{dataset.folder} has no marked or negative exam outside fold {fold}: label more exams.")
        if job.initial:
            job.initial_member(fold)  # refuses another network
    if recipe.schedule.batch % rank.count:
        raise CspcaError(
            f"A batch of {recipe.schedule.batch} cannot be shared among {rank.count} processes: "
            "change their number, or schedule.batch."
        )
    scribbled = [
        case.name
        for case in dataset.cases
        if case.annotation in (Annotation.SCRIBBLES, Annotation.MODEL_SCRIBBLES)
        or case.gland_source is GlandSource.SCRIBBLES
    ]
    if scribbled and recipe.loss.objective is Objective.SUPERVISED:
        raise CspcaError(f"{recipe.name} needs whole masks, but {scribbled[0]} is only scribbled: use a weak recipe.")
