"""The model's likelihood as a test for biopsy, beside the radiologists' PI-RADS and PSA density."""

from collections.abc import Mapping
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from cspca_training.evaluation.bootstrap import Bootstrap, Interval
from cspca_training.evaluation.evaluation import Evaluation
from cspca_training.evaluation.metrics import EvaluatedCase, Metric, Metrics
from cspca_training.evaluation.operating_points import SHOWN_PRECISION, OperatingPoint, Predictor, threshold_reaching

AIMED_SENSITIVITIES = (0.95, 0.9, 0.8)
USUAL_THRESHOLDS = {Predictor.PIRADS: (3.0, 4.0), Predictor.PSA_DENSITY: (0.1, 0.15, 0.2)}


class Comparator(Struct, frozen=True, kw_only=True):
    """A clinical predictor and the model's likelihood, both on the cases that have that predictor.

    Attributes:
        difference: The model's AUROC minus the predictor's. Its interval is paired.
    """

    cases: int
    positive_cases: int
    auroc: float
    interval: Interval | None
    model_auroc: float
    difference: float
    difference_interval: Interval | None

    @classmethod
    def of(cls, predictor: Metrics, evaluation: Evaluation, *, rounds: int) -> Self | None:
        """None if the predictor's cases are all of one class."""
        names = {case.name for case in predictor.cases}
        shared = {case.name: case.likelihood for case in evaluation.metrics.cases if case.name in names}
        model = _ranked_by(evaluation, shared)
        if predictor.auroc is None or model.auroc is None:
            return None
        theirs, ours = Bootstrap.of(predictor, rounds=rounds), Bootstrap.of(model, rounds=rounds)
        return cls(
            cases=len(names),
            positive_cases=predictor.counts.positive_cases,
            auroc=predictor.auroc,
            interval=theirs.interval(Metric.AUROC),
            model_auroc=model.auroc,
            difference=model.auroc - predictor.auroc,
            difference_interval=ours.interval_of_gain(Metric.AUROC, over=theirs),
        )


def clinical_predictors(evaluation: Evaluation) -> dict[Predictor, Metrics]:
    """PI-RADS and PSA density in the place of the likelihood, each for the cases that have it, if any do."""
    labels = evaluation.truth.cases
    predictors = {
        Predictor.PIRADS: _ranked_by(evaluation, {name: case.pirads for name, case in labels.items()}),
        Predictor.PSA_DENSITY: _ranked_by(evaluation, {name: case.psa_density for name, case in labels.items()}),
    }
    return {predictor: metrics for predictor, metrics in predictors.items() if metrics.cases}


def operating_points(evaluation: Evaluation) -> list[OperatingPoint]:
    """The model's own threshold, likelihoods that reach a few sensitivities, and the usual clinical thresholds."""
    points = []
    own = _own_threshold(evaluation)
    if own is not None:
        above_nothing = max(own, float(SHOWN_PRECISION))  # an exam with no candidate has a top score of 0
        points.append(OperatingPoint.of(_top_scores(evaluation).cases, Predictor.TOP_SCORE, above_nothing))
    cases = evaluation.metrics.cases
    if any(case.positive for case in cases):
        aims = {threshold_reaching(aim, cases): aim for aim in sorted(AIMED_SENSITIVITIES)}
        for threshold, aim in sorted(aims.items()):
            points.append(OperatingPoint.of(cases, Predictor.LIKELIHOOD, threshold, aimed_sensitivity=aim))
    for predictor, metrics in clinical_predictors(evaluation).items():
        points += [OperatingPoint.of(metrics.cases, predictor, threshold) for threshold in USUAL_THRESHOLDS[predictor]]
    return points


def missed_cases(evaluation: Evaluation, point: OperatingPoint) -> list[str]:
    """The positive cases that fall under one of the model's thresholds."""
    metrics = _top_scores(evaluation) if point.predictor is Predictor.TOP_SCORE else evaluation.metrics
    return [case.name for case in metrics.cases if case.positive and case.likelihood < point.threshold]


def _own_threshold(evaluation: Evaluation) -> float | None:
    """The threshold that all results share. One that was fitted to no positive exam, as a lone fold's is, is none."""
    thresholds = {result.threshold for result in evaluation.results.values()}
    threshold = thresholds.pop() if len(thresholds) == 1 else None
    if threshold is None or (threshold.evidence and not threshold.evidence.positives):
        return None
    return threshold.score


def _top_scores(evaluation: Evaluation) -> Metrics:
    """The cases by their best lesion's score. One with no result keeps the wrong likelihood that it was given."""
    scores = {case.name: case.likelihood for case in evaluation.metrics.cases}
    for name, result in evaluation.results.items():
        scores[name] = result.top_score
    return _ranked_by(evaluation, scores)


def _ranked_by(evaluation: Evaluation, values: Mapping[str, float | None]) -> Metrics:
    """The cases that have a value, with it in the place of their likelihood and with nothing on their lesions."""
    cases: list[EvaluatedCase] = []
    for case in evaluation.metrics.cases:
        value = values.get(case.name)
        if value is not None:
            cases.append(replace(case, likelihood=value, matches=None, gland=None))
    return Metrics(cases)
