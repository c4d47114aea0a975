"""95 % intervals from resampling patients, each with all of their exams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec import Struct

from cspca.imaging.geometry import Floats
from cspca_training.dataset import Annotation
from cspca_training.evaluation.metrics import GLAND_METRICS, TOUCH_METRICS, EvaluatedCase, Metric, Metrics
from cspca_training.evaluation.weighted import weighted_metrics, weighted_roc

ROUNDS = 1000
ROUNDS_A_BLOCK = 100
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
        wanted = [metric for metric in metrics.defined if _scarcest(metrics, metric) >= FEWEST_CASES]
        values: dict[Metric, list[float]] = {metric: [] for metric in wanted}
        curves = []
        for weights in _sample_weights(metrics.cases, rounds if wanted else 0):
            samples = weighted_metrics(metrics.cases, weights)
            for metric in wanted:
                values[metric] += samples[metric].tolist()
            if Metric.AUROC in wanted:
                roc = weighted_roc(metrics.cases, weights)
                with_both = ~np.isnan(samples[Metric.AUROC])
                curves += [np.interp(BAND_RATES, x, y) for x, y in zip(roc.x[with_both], roc.y[with_both], strict=True)]
        return cls({metric: np.array(column) for metric, column in values.items()}, np.array(curves))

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


def _sample_weights(cases: Sequence[EvaluatedCase], rounds: int) -> Iterator[Floats]:
    """How often each round draws each case's patient, in blocks of (rounds, cases)."""
    patients, patient_of_case = np.unique([case.patient for case in cases], return_inverse=True)
    chances = np.ones(len(patients)) / max(len(patients), 1)
    generator = np.random.default_rng(0)
    for done in range(0, rounds, ROUNDS_A_BLOCK):
        draws = generator.multinomial(len(patients), chances, size=min(ROUNDS_A_BLOCK, rounds - done))
        yield draws[:, patient_of_case].astype(float)
