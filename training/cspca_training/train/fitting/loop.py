"""The training loop of one fold, with checkpoints from which it resumes to the same result."""

import logging
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import nn

from cspca.errors import CspcaError
from cspca.model.graph import CLASSES
from cspca.system.ranks import Rank
from cspca.system.storage import whole_file, write_json
from cspca_training.boxes.training import box_learner
from cspca_training.network.export import OUTPUT_LAYER, restore_weights, stored_weights
from cspca_training.train.curves import draw_curves, write_curves
from cspca_training.train.distributed import mean_over_ranks
from cspca_training.train.fitting.average import WeightAverage
from cspca_training.train.fitting.checkpoint import FoldState
from cspca_training.train.fitting.learner import Learner, segmentation_learner
from cspca_training.train.fitting.plan import FoldPlan
from cspca_training.train.fitting.progress import Progress
from cspca_training.train.fitting.step import TrainingStep
from cspca_training.train.job import Job
from cspca_training.train.run import FitRecord, FoldFolder, Round

FULL_MOMENTUM_RATE = 1e-4
"""In fine-tuning at a lower learning rate than this, the batch statistics move more slowly, in proportion."""

Validate = Callable[[Job, int, int], None]
"""Scores the snapshot of a fold and step."""

log = logging.getLogger(__name__)


def fit_fold(job: Job, fold: int, *, rank: Rank, validate: Validate | None, later_folds: int = 0) -> None:
    """Train on the cases outside the fold, and leave snapshots of the weights in its folder."""
    folder, schedule = job.folder(fold), job.recipe.schedule
    _seed(schedule.seed, fold)
    learner = _learner(job, fold, batch=schedule.batch // rank.count)
    plan = FoldPlan.of(schedule, samples=learner.samples, fine_tuning=job.initial is not None)
    if job.initial:
        restore_weights(learner.network, job.initial.weights(job.initial_member(fold)))
        _pace_batch_statistics(learner.network, plan.peak_rate)
    average = WeightAverage(learner.network, schedule.weight_average)
    compiled = schedule.compile and job.recipe.boxes is None and job.device.type == "cuda" and rank.count == 1
    take_step = TrainingStep(learner, schedule, compiled=compiled)
    if job.initial and job.recipe.network.zones and not job.dataset.has_zones(job.training_cases(fold)):
        _hold_zone_output(learner.network, take_step.optimiser)
    state = FoldState(network=learner.network, average=average.network, optimiser=take_step.optimiser)
    if rank.number == 0:
        log.info("fold %d: %d steps on %d exams", fold, plan.steps, len(job.training_cases(fold)))
    if rank.number == 0 and learner.mix:
        log.info("fold %d: each batch is %s", fold, learner.mix)
    if folder.checkpoint.exists():
        state.restore(folder)
        log.info("fold %d: resuming from step %d", fold, state.step)

    progress = Progress(fold, plan.steps, later_folds=later_folds)
    while state.step < plan.steps:
        _seed(schedule.seed, fold, state.step + 1, rank.number)
        state.rounds.append(_train_round(take_step, average, plan, plan.round_from(state.step), fold=fold))
        if rank.number > 0:
            continue
        if state.step in plan.saved_steps:
            _save_snapshot(folder, state)
        if progress.report(state.rounds[-1]) or state.step in plan.saved_steps:
            state.save(folder)
            write_curves(folder, state.rounds)
        if state.step in plan.validations and validate:
            validate(job, fold, state.step)
        if state.step in plan.saved_steps:
            draw_curves(folder, state.rounds)
    if rank.number == 0:
        record = FitRecord(snapshots=plan.snapshots, validations=plan.validations, rounds=tuple(state.rounds))
        write_json(folder.fit, record)
        folder.checkpoint.unlink(missing_ok=True)


def _learner(job: Job, fold: int, *, batch: int) -> Learner[Any]:
    cases, scratch = job.training_cases(fold), job.folder(fold).path
    if job.recipe.boxes:
        return box_learner(job.dataset, cases, job.recipe, job.device, batch=batch)
    return segmentation_learner(job.dataset, cases, job.recipe, job.device, batch=batch, scratch=scratch)


def _seed(*keys: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))


def _pace_batch_statistics(network: nn.Module, learning_rate: float) -> None:
    """Let batch statistics change no faster than the weights, so that a learning rate of zero changes nothing."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d) and module.momentum:
            module.momentum *= min(1.0, learning_rate / FULL_MOMENTUM_RATE)


def _hold_zone_output(network: nn.Module, optimiser: torch.optim.Optimizer) -> None:
    """Undo each step for the zone output. With no zone to learn from, Adam's weight decay would soon erase it."""
    rows = [tensor.detach()[CLASSES:] for name, tensor in network.named_parameters() if name.startswith(OUTPUT_LAYER)]
    initial_rows = [row.clone() for row in rows]

    def undo(*_: object) -> None:
        for row, initial in zip(rows, initial_rows, strict=True):
            row.copy_(initial)

    optimiser.register_step_post_hook(undo)


def _train_round(
    take_step: TrainingStep[Any], average: WeightAverage, plan: FoldPlan, steps: range, *, fold: int
) -> Round:
    values = []
    for step in steps:
        terms = take_step(plan.learning_rate(step))
        values.append(torch.stack(list(terms.values())))
        average.update(step)
    by_step = mean_over_ranks(torch.stack(values)).cpu()
    for step, row in zip(steps, by_step.tolist(), strict=True):
        broken = [name for name, value in zip(terms, row, strict=True) if not math.isfinite(value)]
        if broken:
            raise _not_finite(broken, fold=fold, step=step, learning_rate=plan.learning_rate(step))
    return Round(step=steps.stop, losses=dict(zip(terms, by_step.mean(dim=0).tolist(), strict=True)))


def _not_finite(terms: list[str], *, fold: int, step: int, learning_rate: float) -> CspcaError:
    cause = "the weights diverged: lower schedule.learning_rate or loss.constraint_weight in a new run"
    if step == 0:
        cause = "the training data holds NaN: prepare it again"
    return CspcaError(
        f"Fold {fold} stopped at step {step + 1}, because its {' and '.join(terms)} became NaN or infinite at a "
        f"learning rate of {learning_rate:.2g}. Most likely {cause}."
    )


def _save_snapshot(folder: FoldFolder, state: FoldState) -> None:
    with whole_file(folder.snapshot(state.step)) as partial:
        partial.write_bytes(safetensors.torch.save(stored_weights(state.average)))
