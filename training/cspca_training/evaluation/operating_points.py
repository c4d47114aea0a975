"""What would happen if every exam at or above a threshold went to biopsy, and no other."""

import math
from collections.abc import Sequence
from decimal import ROUND_FLOOR, Decimal
from enum import StrEnum
from typing import Self

from msgspec import Struct
from scipy.stats import binomtest

from cspca_training.evaluation.bootstrap import FEWEST_CASES, Interval
from cspca_training.evaluation.metrics import EvaluatedCase

SHOWN_PRECISION = Decimal("0.001")


class Predictor(StrEnum):
    """What a threshold is applied to."""

    TOP_SCORE = "top_score"
    LIKELIHOOD = "likelihood"
    PIRADS = "pirads"
    PSA_DENSITY = "psa_density"

    @property
    def label(self) -> str:
        return _LABELS[self]


_LABELS = {
    Predictor.TOP_SCORE: "Top lesion score",
    Predictor.LIKELIHOOD: "Likelihood",
    Predictor.PIRADS: "PI-RADS",
    Predictor.PSA_DENSITY: "PSA density",
}


class OperatingPoint(Struct, frozen=True, kw_only=True):
    """One threshold's results. A rate is None if there is no case to take it of.

    Attributes:
        aimed_sensitivity: If the threshold was chosen on these very cases, what it was to reach.
        biopsies_avoided: The cases under the threshold, of which `cancers_missed` have csPCa.
        intervals: Wilson's, for each of `rates` that rests on enough cases.
    """

    predictor: Predictor
    threshold: float
    aimed_sensitivity: float | None
    sensitivity: float | None
    specificity: float | None
    ppv: float | None
    npv: float | None
    biopsies_avoided: int
    cancers_missed: int
    true_positives: int
    false_positives: int
    true_negatives: int
    false_negatives: int
    intervals: dict[str, Interval]

    @classmethod
    def of(
        cls,
        cases: Sequence[EvaluatedCase],
        predictor: Predictor,
        threshold: float,
        *,
        aimed_sensitivity: float | None = None,
    ) -> Self:
        """Apply a threshold to cases whose `likelihood` holds the predictor's value."""
        outcomes = [(case.positive, case.likelihood >= threshold) for case in cases]
        true_positives, false_positives = outcomes.count((True, True)), outcomes.count((False, True))
        true_negatives, false_negatives = outcomes.count((False, False)), outcomes.count((True, False))
        rates = _rates(true_positives, false_positives, true_negatives, false_negatives)
        shares = {name: count / total if total else None for name, (count, total) in rates.items()}
        intervals = {name: wilson_interval(count, total) for name, (count, total) in rates.items()}
        return cls(
            predictor=predictor,
            threshold=threshold,
            aimed_sensitivity=aimed_sensitivity,
            sensitivity=shares["sensitivity"],
            specificity=shares["specificity"],
            ppv=shares["ppv"],
            npv=shares["npv"],
            biopsies_avoided=true_negatives + false_negatives,
            cancers_missed=false_negatives,
            true_positives=true_positives,
            false_positives=false_positives,
            true_negatives=true_negatives,
            false_negatives=false_negatives,
            intervals={name: interval for name, interval in intervals.items() if interval},
        )

    @property
    def rule(self) -> str:
        return f"{self.predictor.label} >= {self.threshold:.3g}"

    @property
    def rates(self) -> dict[str, tuple[int, int]]:
        """Each rate as its count and its total."""
        return _rates(self.true_positives, self.false_positives, self.true_negatives, self.false_negatives)


def _rates(
    true_positives: int, false_positives: int, true_negatives: int, false_negatives: int
) -> dict[str, tuple[int, int]]:
    above, below = true_positives + false_positives, true_negatives + false_negatives
    positives = true_positives + false_negatives
    return {
        "sensitivity": (true_positives, positives),
        "specificity": (true_negatives, true_negatives + false_positives),
        "ppv": (true_positives, above),
        "npv": (true_negatives, below),
        "share_of_biopsies_avoided": (below, above + below),
        "share_of_cancers_missed": (false_negatives, positives),
    }


def wilson_interval(count: int, total: int) -> Interval | None:
    """The 95 % interval of a share, or None if it is of too few cases."""
    if total < FEWEST_CASES:
        return None
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return Interval(low=float(low), high=float(high))


def threshold_reaching(sensitivity: float, cases: Sequence[EvaluatedCase]) -> float:
    """The highest threshold of three decimals at which at least this share of the positive cases is found."""
    falling = sorted((case.likelihood for case in cases if case.positive), reverse=True)
    needed = math.ceil(round(sensitivity * len(falling), 9))
    return float(Decimal(str(falling[needed - 1])).quantize(SHOWN_PRECISION, ROUND_FLOOR))
