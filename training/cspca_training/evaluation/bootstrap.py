"""95 % intervals from resampling patients, each with all of their exams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import sklearn
from msgspec import Struct

from cspca.imaging.geometry import Floats
from cspca_training.dataset import Annotation
from cspca_training.evaluation.metrics import GLAND_METRICS, TOUCH_METRICS, EvaluatedCase, Metric, Metrics

ROUNDS = 1000
PERCENTILES = (2.5, 97.5)
FEWEST_CASES = 10
"""An interval that rests on fewer cases than this, of any kind that it needs, would be too narrow. None is given."""
BAND_RATES = np.linspace(0, 1, 101)
"""The false positive rates at which the ROC curve's band is given."""


class Interval(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A 95 % interval. If it is the bootstrap's, `rounds` counts the samples in which the metric was defined."""

    low: float
    high: float
    rounds: int | None = None


@dataclass(frozen=True)
class Bootstrap:
    """The metrics of many samples of one set of cases.

    The draws depend on the patients alone, so two models' rounds on the same cases are paired.

    Attributes:
        values: For each metric that has enough cases for an interval, its value in each round, or NaN.
        true_positive_rates: (rounds with both classes, `BAND_RATES`).
    """

    values: dict[Metric, Floats]
    true_positive_rates: Floats

    @classmethod
    def of(cls, metrics: Metrics, *, rounds: int = ROUNDS) -> Self:
        values: dict[Metric, list[float | None]] = {
            metric: [] for metric in metrics.defined if _scarcest(metrics, metric) >= FEWEST_CASES
        }
        curves = []
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            for sample in _samples(metrics.cases, rounds if values else 0):
                for metric, column in values.items():
                    column.append(sample[metric])
                if Metric.AUROC in values and sample.roc:
                    curves.append(np.interp(BAND_RATES, sample.roc.x, sample.roc.y))
        return cls({metric: np.array(column, dtype=float) for metric, column in values.items()}, np.array(curves))

    def interval(self, metric: Metric) -> Interval | None:
        return _percentile_interval(self.values[metric]) if metric in self.values else None

    def interval_of_gain(self, metric: Metric, *, over: "Bootstrap") -> Interval | None:
        """The paired interval of this model's metric minus another's, on the same cases."""
        if metric not in self.values or metric not in over.values:
            return None
        return _percentile_interval(self.values[metric] - over.values[metric])

    @property
    def roc_band(self) -> Floats | None:
        """(2, `BAND_RATES`): the lower and upper edge."""
        return np.percentile(self.true_positive_rates, PERCENTILES, axis=0) if self.true_positive_rates.size else None


def _percentile_interval(values: Floats) -> Interval | None:
    defined = values[~np.isnan(values)]
    if not defined.size:
        return None
    low, high = np.percentile(defined, PERCENTILES).tolist()
    return Interval(low=low, high=high, rounds=defined.size)


def _scarcest(metrics: Metrics, metric: Metric) -> int:
    """How many cases there are of the scarcest kind that a metric rests on."""
    negatives = metrics.count(Annotation.NEGATIVE)
    if metric is Metric.AUROC:
        return min(negatives, len(metrics.cases) - negatives)
    if metric is Metric.FP_PER_PATIENT:
        return metrics.counts.lesion_level_cases
    if metric in GLAND_METRICS:
        return metrics.counts.gland_cases
    marked = metrics.count(Annotation.SCRIBBLES if metric in TOUCH_METRICS else Annotation.MASK)
    return min(marked, negatives) if metric in (Metric.SCORE, Metric.TOUCH_SCORE) else marked


def _samples(cases: Sequence[EvaluatedCase], rounds: int) -> Iterator[Metrics]:
    by_patient: dict[str, list[EvaluatedCase]] = {}
    for case in cases:
        by_patient.setdefault(case.patient, []).append(case)
    patients = [by_patient[patient] for patient in sorted(by_patient)]
    generator = np.random.default_rng(0)
    for _ in range(rounds):
        draws = generator.integers(len(patients), size=len(patients))
        yield Metrics([case for draw in draws.tolist() for case in patients[draw]])
