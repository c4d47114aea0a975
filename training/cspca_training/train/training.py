"""`cspca train`: fit the folds, then turn those that are done into a model."""

import logging
from collections.abc import Sequence
from pathlib import Path

from cspca.errors import CspcaError
from cspca.system.hardware import Device, select_device
from cspca_training.dataset import Annotation, Dataset, GlandSource
from cspca_training.recipe import Objective, Recipe
from cspca_training.train.distributed import process_group, rank, world_size
from cspca_training.train.fold import fit_fold
from cspca_training.train.initial_model import InitialModel
from cspca_training.train.run import FoldFolder, open_run

log = logging.getLogger(__name__)


def train(
    dataset: Path,
    run: Path,
    recipe: Recipe,
    *,
    folds: Sequence[int] | None = None,
    init: str | Path | None = None,
    name: str | None = None,
    device: Device = Device.AUTO,
    fit_only: bool = False,
) -> None:
    """Train the folds that are not done yet, and write `run`/model and `run`/oof from all that are.

    Args:
        dataset: A prepared data set.
        run: A new folder, or one that the same recipe, data and initial model were started in.
        recipe: How to train.
        folds: Train only these. Other jobs may train the others in the same folder at the same time.
        init: A model folder to fine-tune, or "starter".
        name: What results call the model; by default the run folder's name.
        device: Where to compute.
        fit_only: Stop before scoring, which needs SimpleITK.
    """
    data, hardware = Dataset.open(dataset), select_device(device)
    folders = [FoldFolder(run, fold) for fold in dict.fromkeys(folds or data.folds)]
    initial = None if init is None else InitialModel.open(init, recipe)
    with process_group(hardware):
        _check(data, recipe, [folder.fold for folder in folders])
        open_run(run, recipe, data, initial_model=initial.manifest.identity().digest if initial else None)
        for folder in [folder for folder in folders if not folder.fit.exists()]:
            weights = initial.weights_for(data, folder.fold) if initial else None
            fit_fold(data, folder, recipe, device=hardware, initial_weights=weights)
        leader = rank() == 0
    if fit_only:
        log.info("Fitted. Run the same command without --fit-only to write the model.")
    elif leader:
        from cspca_training.train.assembly import finish

        finish(data, folders, recipe, initial=initial, name=name or run.resolve().name, device=hardware)


def _check(dataset: Dataset, recipe: Recipe, folds: Sequence[int]) -> None:
    if len(dataset.folds) < 2:
        raise CspcaError(f"{dataset.folder} has fewer than two folds: prepare at least two patients.")
    if missing := set(folds) - set(dataset.folds):
        raise CspcaError(f"{dataset.folder} has no fold {min(missing)}: choose from {dataset.folds}.")
    if recipe.schedule.batch % world_size():
        raise CspcaError(
            f"A batch of {recipe.schedule.batch} cannot be shared among {world_size()} processes: "
            "change their number, or schedule.batch."
        )
    scribbled = [
        case.name
        for case in dataset.cases
        if case.annotation is Annotation.SCRIBBLES or case.gland_source is GlandSource.SCRIBBLES
    ]
    if scribbled and recipe.loss.objective is Objective.SUPERVISED:
        raise CspcaError(f"{recipe.name} needs whole masks, but {scribbled[0]} is only scribbled: use a weak recipe.")
