"""Fitting the case-level likelihood to the scores of exams that the networks had not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, linear_regression

from cspca.model.calibration import (
    AgeTerm,
    Calibration,
    LikelihoodKind,
    LogisticModel,
    density_feature,
    score_feature,
)
from cspca_training.simulation.priors import PRIORS

LEAST_OF_EACH_CLASS = 30
"""Fewer exams than this, with csPCa or without, cannot calibrate a probability."""


@dataclass(frozen=True, kw_only=True)
class ScoredExam:
    """An exam with a known diagnosis. `top_score` is its best candidate's score, or 0 if it has no candidate."""

    top_score: float
    positive: bool
    psa_density: float | None = None
    age: float | None = None


@dataclass(frozen=True, kw_only=True)
class EnsembleTrend:
    """What to expect of an ensemble from one member: logit(top score) = intercept + slope · logit(the member's)."""

    intercept: float = 0.0
    slope: float = 1.0

    def log_odds(self, member_score: float) -> float:
        return self.intercept + self.slope * score_feature(member_score)


@dataclass(frozen=True)
class _Regression:
    model: LogisticModel
    age: AgeTerm | None


def fit_calibration(
    exams: Sequence[ScoredExam], *, least: int = LEAST_OF_EACH_CLASS, trend: EnsembleTrend | None = None
) -> Calibration:
    """Fit a logistic regression on the top score and age, and another with PSA density too.

    With fewer than `least` exams of either class the likelihood is a ranking score: the top score, moved by PSA
    density as on PI-CAI's marksheet. Density and age are likewise only fitted where that many exams have them.

    With a `trend`, the scores are single members' and the calibration is for their ensemble. Each score is replaced by
    what is to be expected of the ensemble, which is the method of regression calibration.
    """
    trend = trend or EnsembleTrend()
    scans_only = _regression([replace(exam, psa_density=None) for exam in exams], least, trend)
    if scans_only is None:
        return Calibration(with_density=_with_prior_density(LogisticModel()))
    with_density = _regression([exam for exam in exams if exam.psa_density], least, trend)
    return Calibration(
        kind=LikelihoodKind.PROBABILITY,
        scans_only=scans_only.model,
        with_density=with_density.model if with_density else _with_prior_density(scans_only.model),
        age=(with_density.age if with_density else None) or scans_only.age,
    )


def fit_trend(member_scores: Sequence[Sequence[float]], ensemble_scores: Sequence[float]) -> EnsembleTrend | None:
    """Regress the ensemble's top score on each member's, for exams that none trained on. It needs no diagnoses."""
    members = [score_feature(score) for scores in member_scores for score in scores]
    ensemble = [score_feature(top) for scores, top in zip(member_scores, ensemble_scores, strict=True) for _ in scores]
    if len(set(members)) < 2:
        return None
    slope, intercept = linear_regression(members, ensemble)
    return EnsembleTrend(intercept=intercept, slope=slope) if slope > 0 else None


def _regression(exams: Sequence[ScoredExam], least: int, trend: EnsembleTrend) -> _Regression | None:
    """None if there are too few exams, or if higher scores do not mean more cancer."""
    if not _are_enough(exams, least):
        return None
    from sklearn.linear_model import LogisticRegression

    uses_age = _are_enough([exam for exam in exams if exam.age], least)
    mean_age = fmean(exam.age for exam in exams if exam.age) if uses_age else 0.0
    features = [
        [
            trend.log_odds(exam.top_score),
            density_feature(exam.psa_density) if exam.psa_density else 0.0,
            exam.age - mean_age if exam.age and uses_age else 0.0,
        ]
        for exam in exams
    ]
    fitted = LogisticRegression(max_iter=1000).fit(features, [exam.positive for exam in exams])
    score, density, age = fitted.coef_[0].tolist()
    if score <= 0:
        return None
    model = LogisticModel(intercept=float(fitted.intercept_[0]), score=score, density=density)
    return _Regression(model, AgeTerm(slope=age, mean=mean_age) if uses_age else None)


def _are_enough(exams: Sequence[ScoredExam], least: int) -> bool:
    positives = sum(exam.positive for exam in exams)
    return min(positives, len(exams) - positives) >= max(least, 1)


def _with_prior_density(model: LogisticModel) -> LogisticModel:
    """Add the log-odds that PSA density alone gives on PI-CAI's marksheet. A typical density adds nothing."""
    prior = PRIORS.psa_density
    intercept = model.intercept - prior.slope * prior.mean_log
    return LogisticModel(intercept=intercept, score=model.score, density=prior.slope)
