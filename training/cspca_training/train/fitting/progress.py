"""Telling the user how far a fold is, and how long the training will take."""

import logging
import time
from datetime import timedelta

from cspca_training.train.run import Round

REPORT_SECONDS = 20.0

log = logging.getLogger(__name__)


class Progress:
    """The clock starts after the first round, which also warms up and compiles. `later_folds` are as long as this."""

    def __init__(self, fold: int, steps: int, *, later_folds: int) -> None:
        self._fold, self._steps, self._later_folds = fold, steps, later_folds
        self._first_step: int | None = None
        self._started = 0.0
        self._reported: float | None = None

    def report(self, latest: Round) -> bool:
        """Log the loss and the time left if it is time to, and say whether it was."""
        now, is_last = time.monotonic(), latest.step == self._steps
        if self._first_step is None:
            self._first_step, self._started = latest.step, now
            if not is_last:
                return False
        if self._reported and now - self._reported < REPORT_SECONDS and not is_last:
            return False
        self._reported = now
        seconds_a_step = (now - self._started) / max(1, latest.step - self._first_step)
        steps_left = self._steps - latest.step
        line = f"fold {self._fold}: step {latest.step} of {self._steps}, loss {sum(latest.losses.values()):.3f}"
        if steps_left:
            line += f", {_duration(steps_left * seconds_a_step)} left"
        if steps_left and self._later_folds:
            line += f", {_duration((steps_left + self._later_folds * self._steps) * seconds_a_step)} for all folds"
        log.info("%s", line)
        return True


def _duration(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
