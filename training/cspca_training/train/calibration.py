"""Fitting the case-level likelihood to out-of-fold scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from cspca.model.calibration import Calibration, LikelihoodKind, LogisticModel, density_feature, score_feature
from cspca_training.dataset import Case
from cspca_training.simulation.priors import PRIORS

LEAST_OF_EACH_CLASS = 30
"""Fewer real exams than this, with csPCa or without, cannot calibrate a probability."""


@dataclass(frozen=True)
class ScoredCase:
    case: Case
    top_score: float


def fit_calibration(scored: Sequence[ScoredCase]) -> Calibration:
    """Logistic regression on real exams. With too few it is a ranking score, moved by PSA density as in PI-CAI."""
    real = [one for one in scored if not one.case.simulated]
    scans_only = _regression(real, with_density=False)
    with_density = _regression([one for one in real if one.case.psa_density], with_density=True)
    return Calibration(
        kind=LikelihoodKind.PROBABILITY if scans_only else LikelihoodKind.RANKING_SCORE,
        scans_only=scans_only,
        with_density=with_density or _with_prior_density(scans_only or LogisticModel()),
    )


def _regression(scored: Sequence[ScoredCase], *, with_density: bool) -> LogisticModel | None:
    """None if there are too few cases, or if higher scores do not mean more cancer."""
    positive = [one.case.positive for one in scored]
    if min(sum(positive), len(positive) - sum(positive)) < LEAST_OF_EACH_CLASS:
        return None
    from sklearn.linear_model import LogisticRegression

    features = [
        [score_feature(one.top_score), with_density * density_feature(one.case.psa_density or 1)] for one in scored
    ]
    fitted = LogisticRegression().fit(features, positive)
    score, density = fitted.coef_[0].tolist()
    return LogisticModel(intercept=float(fitted.intercept_[0]), score=score, density=density) if score > 0 else None


def _with_prior_density(model: LogisticModel) -> LogisticModel:
    """Add the log-odds that PSA density alone gives on PI-CAI's marksheet. A typical density adds nothing."""
    prior = PRIORS.psa_density
    intercept = model.intercept - prior.slope * prior.mean_log
    return LogisticModel(intercept=intercept, score=model.score, density=prior.slope)
