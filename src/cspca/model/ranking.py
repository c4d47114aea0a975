"""The second stage, which scores a candidate by what a reader would weigh besides the networks' score."""

import math
from dataclasses import dataclass

from msgspec import Struct

from cspca.model.calibration import score_feature, sigmoid

USUAL_ADC, ADC_SPREAD = 900.0, 200.0
"""Of a finding's darkest part, in 10⁻⁶ mm²/s."""
USUAL_VOLUME_ML = 0.5


@dataclass(frozen=True, kw_only=True)
class CandidateFeatures:
    """What is measured of a candidate.

    Attributes:
        lowest_adc: 0 if it cannot be measured, which counts as the usual value.
        peripheral_share: The part of it that lies in the peripheral zone; 0 if zones are unknown.
    """

    network_score: float
    lowest_adc: float
    peripheral_share: float
    volume_ml: float

    def vector(self) -> tuple[float, ...]:
        """What `Ranking.weights` multiply."""
        return (
            score_feature(self.network_score),
            (self.lowest_adc - USUAL_ADC) / ADC_SPREAD if self.lowest_adc else 0.0,
            self.peripheral_share,
            math.log(self.volume_ml / USUAL_VOLUME_ML),
        )


class Ranking(Struct, frozen=True, kw_only=True):
    """score = sigmoid(intercept + weights · features)"""

    intercept: float
    weights: tuple[float, float, float, float]

    def score(self, features: CandidateFeatures) -> float:
        return sigmoid(self.intercept + sum(w * x for w, x in zip(self.weights, features.vector(), strict=True)))
