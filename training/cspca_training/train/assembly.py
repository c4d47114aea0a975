"""Writing RUN/model and RUN/oof from the folds that are fitted."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import torch

from cspca.challenge.reference import write_reference
from cspca.imaging.clinical import Clinical
from cspca.model.calibration import Calibration
from cspca.model.manifest import MANIFEST_NAME, Manifest, read_manifest
from cspca.prediction import Prediction
from cspca.system.storage import write_json
from cspca.writers.folder import write_predictions
from cspca_training.dataset import Dataset
from cspca_training.recipe import Recipe
from cspca_training.train.calibration import ScoredCase, fit_calibration
from cspca_training.train.description import describe_model
from cspca_training.train.initial_model import InitialModel
from cspca_training.train.pictures import draw_curves, draw_overlays
from cspca_training.train.run import FoldFolder, run_lock
from cspca_training.train.validation import Validator

log = logging.getLogger(__name__)


def finish(
    dataset: Dataset,
    folders: Sequence[FoldFolder],
    recipe: Recipe,
    *,
    initial: InitialModel | None,
    name: str,
    device: torch.device,
) -> None:
    """Choose these folds' snapshots, and then write the model of every fold that has one chosen, by any job."""
    run = folders[0].run
    last = {folder: folder.read_fit().snapshots[-1] for folder in folders if not folder.choice.exists()}
    if last:
        validator = Validator(dataset, describe_model(dataset, last, recipe, initial=initial, name=name), device)
        for folder in last:
            write_json(folder.choice, validator.choose(folder))
    with run_lock(run):
        every = [FoldFolder(run, fold) for fold in dataset.folds]
        steps = {folder: folder.read_choice().step for folder in every if folder.choice.exists()}
        manifest = describe_model(dataset, steps, recipe, initial=initial, name=name)
        if not _is_written(run / "model", manifest):
            _write(run, Validator(dataset, manifest, device), steps, calibrate=recipe.calibrate)
        log.info(
            "%s has %d of %d folds: %s", run / "model", len(steps), len(every), read_manifest(run / "model").identity()
        )


def _is_written(model: Path, manifest: Manifest) -> bool:
    if not (model / MANIFEST_NAME).exists():
        return False
    return msgspec.structs.replace(read_manifest(model), calibration=Calibration()) == manifest


def _write(run: Path, validator: Validator, steps: Mapping[FoldFolder, int], *, calibrate: bool) -> None:
    """The model comes last, since it is the sign that all is written."""
    by_fold: dict[int, dict[str, Prediction]] = {}
    scored: list[ScoredCase] = []
    for folder, step in steps.items():
        log.info("fold %d: predicting its held-out cases", folder.fold)
        validated = list(validator.predictions(folder, step))
        draw_curves(folder)
        draw_overlays(validator.dataset, folder, validated)
        by_fold[folder.fold] = {one.case.name: one.prediction for one in validated}
        scored += [ScoredCase(case, found.top_score) for case, found in validated if found.findings.is_determined]
    manifest = validator.manifest
    if calibrate:
        manifest = msgspec.structs.replace(manifest, calibration=fit_calibration(scored))
    densities = {case.name: case.psa_density for case in validator.dataset.cases}

    def out_of_fold() -> Iterator[tuple[str, Prediction]]:
        for fold, predictions in by_fold.items():
            # A fold's likelihoods come from the other folds' calibration, so that they too are out of fold.
            calibration = (
                fit_calibration([one for one in scored if one.case.fold != fold]) if calibrate else Calibration()
            )
            identity = manifest.identity([fold])
            for name, prediction in predictions.items():
                calibrated, clinical = (
                    msgspec.structs.replace(manifest, calibration=calibration),
                    Clinical(psa_density=densities[name]),
                )
                yield name, Prediction.of(prediction.findings, calibrated, model=identity, clinical=clinical)

    write_predictions(run / "oof", out_of_fold(), manifest)
    _write_model(run, manifest)


def _write_model(run: Path, manifest: Manifest) -> None:
    """Make the model aside, and move its files in with the manifest last."""
    with TemporaryDirectory(prefix=".partial-", dir=run) as name:
        partial = Path(name)
        for member in manifest.members:
            shutil.copyfile(FoldFolder(run, member.fold).snapshot(member.step), partial / member.file)
        write_json(partial / MANIFEST_NAME, manifest)
        write_reference(partial)
        (run / "model").mkdir(exist_ok=True)
        for file in sorted(partial.iterdir(), key=lambda file: file.name == MANIFEST_NAME):
            file.replace(run / "model" / file.name)
