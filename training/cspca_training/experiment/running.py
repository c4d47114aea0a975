"""Training and scoring one row. Rows share no file, so several processes can fill one output folder."""

import dataclasses
import logging
import time
from collections.abc import Sequence
from pathlib import Path

import torch
from msgspec.structs import replace

from cspca.detector import Detector
from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.model.manifest import MANIFEST_NAME, read_manifest
from cspca.prediction import Prediction
from cspca.system.hardware import Device, select_device
from cspca.system.storage import write_json
from cspca.writers.result import RESULT_NAME, read_result
from cspca_training.dataset import Case, Dataset
from cspca_training.evaluation.scoring import score_predictions
from cspca_training.experiment.examples import write_examples
from cspca_training.experiment.plan import NamedSet, PlannedRow, digest
from cspca_training.experiment.results import Figures, Row, SetResult, examples_path, read_row, row_path
from cspca_training.train.run import FoldFolder
from cspca_training.train.training import train

log = logging.getLogger(__name__)


def run_rows(rows: Sequence[PlannedRow], out: Path, *, device: Device) -> list[Row]:
    """Do whatever `out` still lacks of each row."""
    earlier = [_earlier(row, out) for row in rows]
    return [_run(row, done, out, device) for row, done in zip(rows, earlier, strict=True)]


def _earlier(planned: PlannedRow, out: Path) -> Row | None:
    path = row_path(out, planned.name)
    if not path.exists():
        return None
    row = read_row(path)
    if row.recipe_digest != digest(planned.recipe):
        raise InputError(f"{path} was made with other recipe settings: repeat them, or choose another output folder.")
    if (row.training_set, row.validation.digest) != (planned.training.name, planned.training.dataset.digest):
        raise InputError(f"{path} was trained on other exams or labels: name those, or choose another output folder.")
    return row


def _run(planned: PlannedRow, row: Row | None, out: Path, device: Device) -> Row:
    model = out / "runs" / planned.name / "model"
    if row is None or not {*planned.folds, *_folds(model)} <= set(row.validation.folds):
        row = _cross_validate(planned, model, out, device, spent=row.training_seconds if row else 0.0)
        write_json(row_path(out, row.name), row)
    for test in planned.tests:
        if test.name not in row.sets or row.sets[test.name].digest != test.dataset.digest:
            row = replace(row, sets=row.sets | {test.name: _test(row, model, test, out, device)})
            write_json(row_path(out, row.name), row)
    log.info("%s: done", row.name)
    return row


def _folds(model: Path) -> list[int]:
    return sorted(member.fold for member in read_manifest(model).members) if (model / MANIFEST_NAME).exists() else []


def _cross_validate(planned: PlannedRow, model: Path, out: Path, device: Device, *, spent: float) -> Row:
    dataset, start = planned.training.dataset, time.monotonic()
    log.info("%s: training folds %s on %s", planned.name, list(planned.folds), planned.training.name)
    train(dataset.folder, model.parent, planned.recipe, folds=list(planned.folds), name=planned.name, device=device)
    seconds = spent + time.monotonic() - start
    folds: dict[int, Figures] = {}
    for fold in _folds(model):
        detector = Detector.load(model, fold=fold, device=device)
        cases = [case for case in dataset.cases if case.fold == fold]
        if not folds:
            write_examples(examples_path(out, planned.name, planned.training.name), detector, dataset, cases)
        folds[fold] = _score(detector, dataset, cases, oof=model.with_name("oof"))
    return Row(
        name=planned.name,
        recipe=planned.recipe.name,
        recipe_digest=digest(planned.recipe),
        overrides=dict(planned.overrides),
        training_set=planned.training.name,
        steps=max(FoldFolder(model.parent, fold).read_fit().snapshots[-1] for fold in folds),
        batch=planned.recipe.schedule.batch,
        hardware=_hardware(device),
        training_seconds=round(seconds, 1),
        sets={planned.training.name: _result(planned.training, folds)},
    )


def _test(row: Row, model: Path, test: NamedSet, out: Path, device: Device) -> SetResult:
    log.info("%s: testing on %s", row.name, test.name)
    dataset = test.dataset
    detectors = {fold: Detector.load(model, fold=fold, device=device) for fold in row.validation.folds}
    write_examples(examples_path(out, row.name, test.name), detectors[min(detectors)], dataset, dataset.cases)
    folds = {fold: _score(detector, dataset, dataset.cases) for fold, detector in detectors.items()}
    ensemble = _score(Detector.load(model, device=device), dataset, dataset.cases) if len(folds) > 1 else None
    return _result(test, folds, ensemble)


def _score(detector: Detector, dataset: Dataset, cases: Sequence[Case], *, oof: Path | None = None) -> Figures:
    """A model's calibration has seen its validation cases, so their likelihoods come from `oof`, where it had not."""

    def predict(case: Case) -> Prediction:
        prediction = detector.predict_working(dataset.exam(case), clinical=Clinical(psa_density=case.psa_density))
        if oof is None:
            return prediction
        return dataclasses.replace(prediction, likelihood=read_result(oof / case.name / RESULT_NAME).likelihood)

    return Figures.of(score_predictions((case, dataset.truth(case), predict(case)) for case in cases))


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


def _hardware(choice: Device) -> str:
    device = select_device(choice)
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, threads: {torch.get_num_threads()}"
