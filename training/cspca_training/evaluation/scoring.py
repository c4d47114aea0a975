"""Scoring predictions that are in memory. Validation, experiments and `cspca evaluate` all match a case here."""

from collections.abc import Iterable, Sequence

from cspca.challenge.submission import challenge_likelihood
from cspca.imaging.geometry import Region
from cspca.prediction import Prediction
from cspca_training.dataset import Annotation, Case, Truth
from cspca_training.evaluation.gland import compare_glands
from cspca_training.evaluation.matching import Detection, Match, match_lesions, match_scribbles
from cspca_training.evaluation.metrics import EvaluatedCase, Metrics


def score_predictions(scored: Iterable[tuple[Case, Truth, Prediction]]) -> Metrics:
    """Score predictions one at a time, keeping only a few numbers of each."""
    return Metrics([score_prediction(case, truth, prediction) for case, truth, prediction in scored])


def score_prediction(case: Case, truth: Truth, prediction: Prediction) -> EvaluatedCase:
    detections = [Detection(lesion.region, lesion.score) for lesion in prediction.lesions]
    return score_case(case, truth, challenge_likelihood(prediction), detections, prediction.gland)


def score_case(
    case: Case, truth: Truth, likelihood: float, detections: Sequence[Detection], gland: Region | None = None
) -> EvaluatedCase:
    """Judge what any detector found in a case, on the T2's grid."""
    return EvaluatedCase(
        name=case.name,
        patient=case.patient,
        annotation=case.annotation,
        likelihood=likelihood,
        matches=match(detections, truth.lesion, case.annotation),
        gland=compare_glands(gland, truth.gland, case.native) if gland else None,
    )


def match(detections: Sequence[Detection], truth: Region, annotation: Annotation) -> tuple[Match, ...] | None:
    """Judge a case's candidates as far as its annotation can, which for a diagnosis alone is not at all."""
    if not annotation.locates_lesions:
        return None
    if annotation is Annotation.SCRIBBLES:
        return match_scribbles(detections, truth)
    return match_lesions(detections, truth)
