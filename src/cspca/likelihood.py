"""From the top lesion's score, and PSA density if known, to the case-level likelihood."""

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
    """No gland was in view, so the number is a fixed 0.5 that says nothing about the patient."""


class LogisticModel(Struct, frozen=True, kw_only=True):
    """likelihood = sigmoid(intercept + score · logit(top score) + density · ln(PSA density))"""

    intercept: float = 0.0
    score: float = 1.0
    density: float = 0.0


class Calibration(Struct, frozen=True, kw_only=True):
    """With neither model, as in the paper, the likelihood is the top score itself."""

    kind: LikelihoodKind = LikelihoodKind.RANKING_SCORE
    scans_only: LogisticModel | None = None
    with_density: LogisticModel | None = None

    def uses(self, psa_density: float | None) -> bool:
        return psa_density is not None and self.with_density is not None

    def likelihood(self, top_score: float, psa_density: float | None) -> float:
        model = self.with_density if self.uses(psa_density) else self.scans_only
        if model is None:
            return top_score
        log_odds = model.intercept + model.score * score_feature(top_score)
        if psa_density is not None:
            log_odds += model.density * density_feature(psa_density)
        return (1 + math.tanh(log_odds / 2)) / 2


def score_feature(top_score: float) -> float:
    score = min(max(top_score, SCORE_MARGIN), 1 - SCORE_MARGIN)
    return math.log(score / (1 - score))


def density_feature(psa_density: float) -> float:
    return math.log(min(max(psa_density, DENSITY_RANGE[0]), DENSITY_RANGE[1]))
