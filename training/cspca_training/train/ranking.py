"""Fitting the second stage to out-of-fold candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cspca.imaging.geometry import Region
from cspca.model.ranking import CandidateFeatures, Ranking
from cspca.pipeline.findings import Findings

LEAST_OF_EACH_CLASS = 30
"""With fewer candidates than this, on lesions or off them, five coefficients would fit mostly chance."""
LEAST_SHARE_ON_LESION = 0.1
"""A candidate is on a lesion if this much of it is."""


@dataclass(frozen=True, kw_only=True)
class LabelledCandidate:
    features: CandidateFeatures
    is_lesion: bool


def label_candidates(findings: Findings, lesions: Region) -> list[LabelledCandidate]:
    """An exam's candidates, labelled by the whole masks of its lesions on the working grid."""
    labelled = []
    for candidate in findings.candidates:
        share = lesions.within(candidate.region.box)[candidate.region.mask].mean()
        labelled.append(LabelledCandidate(features=candidate.features, is_lesion=bool(share >= LEAST_SHARE_ON_LESION)))
    return labelled


def fit_ranking(candidates: Sequence[LabelledCandidate]) -> Ranking | None:
    """Logistic regression of whether a candidate is a lesion on its features.

    None, which leaves the networks' scores as they are, if there are too few candidates, or if the fit would rank a
    candidate lower for having a higher score from the networks.
    """
    is_lesion = np.array([candidate.is_lesion for candidate in candidates], dtype=bool)
    if min(is_lesion.sum(), (~is_lesion).sum()) < LEAST_OF_EACH_CLASS:
        return None
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression().fit([candidate.features.vector() for candidate in candidates], is_lesion)
    score, adc, zone, size = fitted.coef_[0].tolist()
    if score <= 0:
        return None
    return Ranking(intercept=float(fitted.intercept_[0]), weights=(score, adc, zone, size))
