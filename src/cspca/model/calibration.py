"""From the top lesion's score, and PSA density and age if known, to the case-level likelihood."""

import math
from enum import StrEnum

from msgspec import Struct

SCORE_MARGIN = 1e-3
"""Scores are kept this far from 0 and 1, so that an exam with no candidate has finite log-odds."""
DENSITY_RANGE = (0.02, 2.0)
"""PSA densities beyond these, in ng/mL², count as these."""


class LikelihoodKind(StrEnum):
    PROBABILITY = "probability"
    """Calibrated out of fold on enough real exams."""
    RANKING_SCORE = "ranking score, not a probability"
    """Good only for ordering cases."""
    UNDETERMINED = "undetermined"
    """The exam could not be scored, and has no likelihood."""


class LogisticModel(Struct, frozen=True, kw_only=True):
    """log-odds = intercept + score · logit(top score) + density · ln(PSA density)"""

    intercept: float = 0.0
    score: float = 1.0
    density: float = 0.0


class AgeTerm(Struct, frozen=True, kw_only=True):
    """Adds slope · (age - mean) to the log-odds, so that an unknown age counts as the mean. Ages are in years."""

    slope: float
    mean: float


class Calibration(Struct, frozen=True, kw_only=True):
    """With neither model, as in the paper, the likelihood is the top score itself."""

    kind: LikelihoodKind = LikelihoodKind.RANKING_SCORE
    scans_only: LogisticModel | None = None
    with_density: LogisticModel | None = None
    age: AgeTerm | None = None

    def uses(self, psa_density: float | None) -> bool:
        return psa_density is not None and self.with_density is not None

    def likelihood(self, top_score: float, psa_density: float | None, age: float | None = None) -> float:
        model = self.with_density if self.uses(psa_density) else self.scans_only
        if model is None:
            return top_score
        log_odds = model.intercept + model.score * score_feature(top_score)
        if psa_density is not None:
            log_odds += model.density * density_feature(psa_density)
        if self.age and age is not None:
            log_odds += self.age.slope * (age - self.age.mean)
        return sigmoid(log_odds)


def sigmoid(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def score_feature(top_score: float) -> float:
    score = min(max(top_score, SCORE_MARGIN), 1 - SCORE_MARGIN)
    return math.log(score / (1 - score))


def density_feature(psa_density: float) -> float:
    return math.log(min(max(psa_density, DENSITY_RANGE[0]), DENSITY_RANGE[1]))
