"""95 % intervals from resampling patients, each with all of their exams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import sklearn
from msgspec import Struct

from cspca.imaging.geometry import Floats
from cspca_training.evaluation.scores import CaseScore, Metric, Scores

PERCENTILES = (2.5, 97.5)
BAND_RATES = np.linspace(0, 1, 101)
"""The false positive rates at which the ROC curve's band is given."""


class Interval(Struct, frozen=True, kw_only=True):
    """`rounds` counts the samples in which the figure was defined."""

    low: float
    high: float
    rounds: int


@dataclass(frozen=True)
class Bootstrap:
    """Figures in each round, which are NaN where undefined.

    The draws depend on the patients alone, so two models' rounds on the same cases are paired.

    Attributes:
        values: (rounds, metrics), in the order of `Metric`.
        true_positive_rates: (rounds with both classes, `BAND_RATES`).
    """

    values: Floats
    true_positive_rates: Floats

    @classmethod
    def of(cls, cases: Sequence[CaseScore], *, rounds: int) -> Self:
        values, curves = [], []
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            for sample in _samples(cases, rounds):
                values.append([sample[metric] for metric in Metric])
                if roc := sample.roc:
                    curves.append(np.interp(BAND_RATES, roc.x, roc.y))
        return cls(np.array(values, dtype=float).reshape(rounds, len(Metric)), np.array(curves))

    @property
    def roc_band(self) -> Floats | None:
        """(2, `BAND_RATES`): the lower and upper edge."""
        return np.percentile(self.true_positive_rates, PERCENTILES, axis=0) if self.true_positive_rates.size else None


def intervals(values: Floats) -> dict[Metric, Interval]:
    """Percentile intervals of (rounds, metrics), for the metrics that any round defines."""
    found = {}
    for metric, column in zip(Metric, values.T, strict=True):
        if (defined := column[~np.isnan(column)]).size:
            low, high = np.percentile(defined, PERCENTILES).tolist()
            found[metric] = Interval(low=low, high=high, rounds=defined.size)
    return found


def _samples(cases: Sequence[CaseScore], rounds: int) -> Iterator[Scores]:
    by_patient: dict[str, list[CaseScore]] = {}
    for case in cases:
        by_patient.setdefault(case.patient, []).append(case)
    patients = [by_patient[patient] for patient in sorted(by_patient)]
    generator = np.random.default_rng(0)
    for _ in range(rounds):
        draws = generator.integers(len(patients), size=len(patients))
        yield Scores([case for draw in draws for case in patients[draw]])
