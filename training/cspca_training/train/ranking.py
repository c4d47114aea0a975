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
SPLITS = 5
LEAST_GAIN = 0.01
"""In the candidates' cross-validated average precision."""


@dataclass(frozen=True, kw_only=True)
class LabelledCandidate:
    features: CandidateFeatures
    is_lesion: bool
    patient: str


def label_candidates(findings: Findings, lesions: Region, *, patient: str) -> list[LabelledCandidate]:
    """An exam's candidates, labelled by the whole masks of its lesions on the working grid."""
    labelled = []
    for candidate in findings.candidates:
        share = lesions.within(candidate.region.box)[candidate.region.mask].mean()
        is_lesion = bool(share >= LEAST_SHARE_ON_LESION)
        labelled.append(LabelledCandidate(features=candidate.features, is_lesion=is_lesion, patient=patient))
    return labelled


def are_enough(candidates: Sequence[LabelledCandidate]) -> bool:
    """Whether there are enough candidates, on lesions and off them, to fit a ranking and to test it."""
    for is_lesion in (True, False):
        patients = [candidate.patient for candidate in candidates if candidate.is_lesion == is_lesion]
        if len(patients) < LEAST_OF_EACH_CLASS or len(set(patients)) < SPLITS:
            return False
    return True


def fit_ranking(candidates: Sequence[LabelledCandidate]) -> Ranking | None:
    """Logistic regression of whether a candidate is a lesion on its features, for candidates that `are_enough`.

    None, which leaves the networks' scores as they are, unless it ranks the candidates of patients that it was not
    fitted to better than those scores do. Nor may it rank a candidate lower for having a higher score.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import average_precision_score
    from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

    features = np.array([candidate.features.vector() for candidate in candidates])
    is_lesion = np.array([candidate.is_lesion for candidate in candidates])
    splits = StratifiedGroupKFold(SPLITS).split(features, is_lesion, [candidate.patient for candidate in candidates])
    rescored = cross_val_predict(LogisticRegression(), features, is_lesion, cv=splits, method="decision_function")
    network_scores = [candidate.features.network_score for candidate in candidates]
    gain = average_precision_score(is_lesion, rescored) - average_precision_score(is_lesion, network_scores)

    fitted = LogisticRegression().fit(features, is_lesion)
    score, adc, zone, size = fitted.coef_[0].tolist()
    if gain < LEAST_GAIN or score <= 0:
        return None
    return Ranking(intercept=float(fitted.intercept_[0]), weights=(score, adc, zone, size))
