"""How many steps a fold takes, and at which learning rate."""

import math
from dataclasses import dataclass
from typing import Self

from cspca_training.recipe import Schedule

WARM_UP_SHARE = 0.03
FINE_TUNING_RATE = 0.25
"""Fine-tuning uses this share of the recipe's learning rate."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    steps: int
    peak_rate: float
    anneal: bool
    snapshots: tuple[int, ...]

    @classmethod
    def of(cls, schedule: Schedule, *, samples: int, fine_tuning: bool) -> Self:
        by_epochs = math.ceil(schedule.epochs * samples / schedule.batch)
        steps = schedule.steps or max(by_epochs, 1 if fine_tuning else schedule.least_steps)
        snapshots = {math.ceil(steps * count / schedule.snapshots) for count in range(1, schedule.snapshots + 1)}
        return cls(
            steps=steps,
            peak_rate=schedule.learning_rate * (FINE_TUNING_RATE if fine_tuning else 1),
            anneal=schedule.anneal,
            snapshots=tuple(sorted(snapshots)),
        )

    def learning_rate(self, step: int) -> float:
        """For steps counted from 0."""
        if not self.anneal:
            return self.peak_rate
        warm_up = min(1.0, (step + 1) / (WARM_UP_SHARE * self.steps))
        return self.peak_rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2
