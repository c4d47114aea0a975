"""The training loop of one fold, with checkpoints from which it resumes to the same result."""

import logging
import math
import time
from collections.abc import Mapping
from datetime import timedelta

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from cspca.errors import CspcaError
from cspca.system.storage import whole_file, write_json
from cspca_training.dataset import Dataset
from cspca_training.network.dynunet import build_network
from cspca_training.network.export import restore_weights, stored_weights
from cspca_training.recipe import Recipe
from cspca_training.sampling.bank import Bank
from cspca_training.sampling.sampler import Sampler
from cspca_training.train.distributed import mean_over_ranks, rank, world_size
from cspca_training.train.run import Fit, FoldFolder, Round
from cspca_training.train.schedule import Plan
from cspca_training.train.step import Stepper

ROUND_STEPS = 25
"""Each round of steps has its own seed, and ends by checking the loss."""
CHECKPOINT_SECONDS = 20.0
COMPILE_FROM_STEPS = 30_000
"""On a GPU, a fold this long repays the minute that torch.compile takes."""

log = logging.getLogger(__name__)


def fit_fold(
    dataset: Dataset,
    folder: FoldFolder,
    recipe: Recipe,
    *,
    device: torch.device,
    initial_weights: Mapping[str, Tensor] | None = None,
) -> None:
    """Train on the cases outside the fold, and leave snapshots of the weights in its folder."""
    schedule = recipe.schedule
    bank = Bank.load(dataset, [case for case in dataset.cases if case.fold != folder.fold], recipe, device)
    plan = Plan.of(schedule, samples=len(bank), fine_tuning=initial_weights is not None)
    _seed(schedule.seed, folder.fold)
    network = build_network(recipe).to(device)
    if initial_weights is not None:
        restore_weights(network, initial_weights)
    sampler = Sampler(bank, recipe, size=schedule.batch // world_size())
    compiled = device.type == "cuda" and world_size() == 1 and plan.steps >= COMPILE_FROM_STEPS
    stepper = Stepper(network, sampler.draw, recipe, compiled=compiled)
    rounds = _resume(folder, network, stepper)

    step = rounds[-1].step if rounds else 0
    progress = _Progress(folder.fold, step, plan.steps)
    while step < plan.steps:
        stop = min(step + ROUND_STEPS, *(snapshot for snapshot in plan.snapshots if snapshot > step))
        _seed(schedule.seed, folder.fold, step + 1, rank())
        rounds.append(_train_round(stepper, plan, range(step, stop), fold=folder.fold))
        step = stop
        if rank() == 0 and step in plan.snapshots:
            with whole_file(folder.snapshot(step)) as partial:
                partial.write_bytes(safetensors.torch.save(stored_weights(network)))
        if rank() == 0 and progress.report(rounds[-1]) and step < plan.steps:
            _save(folder, network, stepper, rounds)
    if rank() == 0:
        write_json(folder.fit, Fit(snapshots=plan.snapshots, rounds=tuple(rounds)))
        folder.checkpoint.unlink(missing_ok=True)


def _seed(*keys: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))


def _train_round(stepper: Stepper, plan: Plan, steps: range, *, fold: int) -> Round:
    values = []
    for step in steps:
        terms = stepper(plan.learning_rate(step))
        values.append(torch.stack(list(terms.values())))
    by_step = mean_over_ranks(torch.stack(values)).cpu()
    for step, row in zip(steps, by_step.tolist(), strict=True):
        if broken := [name for name, value in zip(terms, row, strict=True) if not math.isfinite(value)]:
            cause = "the training data holds NaN: prepare it again" if step == 0 else "the weights diverged"
            raise CspcaError(
                f"Fold {fold} stopped at step {step + 1}, because its {' and '.join(broken)} became NaN or infinite "
                f"at a learning rate of {plan.learning_rate(step):.2g}. Most likely {cause}"
                f"{'' if step == 0 else ': lower schedule.learning_rate or loss.constraint_weight in a new run'}."
            )
    return Round(step=steps.stop, losses=dict(zip(terms, by_step.mean(dim=0).tolist(), strict=True)))


def _save(folder: FoldFolder, network: nn.Module, stepper: Stepper, rounds: list[Round]) -> None:
    history = [(done.step, done.losses) for done in rounds]
    with whole_file(folder.checkpoint) as partial:
        state = {"network": network.state_dict(), "optimiser": stepper.optimiser.state_dict()["state"]}
        torch.save(state | {"rounds": history}, partial)


def _resume(folder: FoldFolder, network: nn.Module, stepper: Stepper) -> list[Round]:
    if not folder.checkpoint.exists():
        return []
    saved = torch.load(folder.checkpoint, map_location="cpu", weights_only=True)
    network.load_state_dict(saved["network"])
    stepper.optimiser.load_state_dict(stepper.optimiser.state_dict() | {"state": saved["optimiser"]})
    log.info("fold %d: resuming from step %d", folder.fold, saved["rounds"][-1][0])
    return [Round(step=step, losses=losses) for step, losses in saved["rounds"]]


class _Progress:
    def __init__(self, fold: int, first_step: int, steps: int) -> None:
        self._fold, self._first_step, self._steps = fold, first_step, steps
        self._started = self._reported = time.monotonic()

    def report(self, latest: Round) -> bool:
        """Log the loss and the time left if it is time to, and say whether it was."""
        now = time.monotonic()
        if now - self._reported < CHECKPOINT_SECONDS and latest.step < self._steps:
            return False
        self._reported = now
        left = (now - self._started) / (latest.step - self._first_step) * (self._steps - latest.step)
        loss, time_left = sum(latest.losses.values()), timedelta(seconds=round(left))
        log.info("fold %d: step %d of %d, loss %.3f, %s left", self._fold, latest.step, self._steps, loss, time_left)
        return True
