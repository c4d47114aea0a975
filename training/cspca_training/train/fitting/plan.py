"""How many steps a fold takes, at which learning rate, and where it stops to keep and score its weights."""

import math
from dataclasses import dataclass
from typing import Self

from cspca_training.recipes.sections import Schedule

WARM_UP_SHARE = 0.03
FINE_TUNING_RATE = 0.25
"""Fine-tuning uses this share of the recipe's learning rate."""
ROUND_STEPS = 25
"""Each round of steps has its own seed, and ends by checking the loss."""
FIRST_ROUNDS = (5, 10)
"""Two short rounds, one to warm up and one to time, so that the whole training's length is known early."""
STEPS_BETWEEN_VALIDATIONS = 250
"""At least, so that a short fold does not spend its time on validating."""


@dataclass(frozen=True, kw_only=True)
class FoldPlan:
    """`snapshots` are the steps whose weights compete to be kept, and `validations` those whose weights are scored."""

    steps: int
    peak_rate: float
    anneal: bool
    snapshots: tuple[int, ...]
    validations: tuple[int, ...]

    @classmethod
    def of(cls, schedule: Schedule, *, samples: int, fine_tuning: bool) -> Self:
        epochs = schedule.fine_tuning_epochs if fine_tuning else schedule.epochs
        least_steps = 1 if fine_tuning else schedule.least_steps
        steps = schedule.steps or max(math.ceil(epochs * samples / schedule.batch), least_steps)
        snapshots = _evenly_spaced(schedule.snapshots, steps)
        validations = _evenly_spaced(min(schedule.validations, steps // STEPS_BETWEEN_VALIDATIONS), steps)
        return cls(
            steps=steps,
            peak_rate=schedule.learning_rate * (FINE_TUNING_RATE if fine_tuning else 1),
            anneal=schedule.anneal,
            snapshots=snapshots,
            validations=snapshots if len(snapshots) > 1 else validations,
        )

    @property
    def saved_steps(self) -> set[int]:
        return {*self.snapshots, *self.validations}

    def learning_rate(self, step: int) -> float:
        """For steps counted from 0."""
        if not self.anneal:
            return self.peak_rate
        warm_up = min(1.0, (step + 1) / (WARM_UP_SHARE * self.steps))
        return self.peak_rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2

    def round_from(self, step: int) -> range:
        """The steps of the round that starts at `step`."""
        stops = {*FIRST_ROUNDS, *self.saved_steps, (step // ROUND_STEPS + 1) * ROUND_STEPS}
        return range(step, min(stop for stop in stops if stop > step))


def _evenly_spaced(count: int, steps: int) -> tuple[int, ...]:
    return tuple(sorted({math.ceil(steps * number / count) for number in range(1, count + 1)}))
