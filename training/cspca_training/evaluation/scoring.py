"""Scoring predictions that are in memory. Validation, experiments and `cspca evaluate` all score a case here."""

from collections.abc import Iterable, Sequence

from cspca.challenge.submission import challenge_likelihood
from cspca.imaging.geometry import Region
from cspca.prediction import Prediction
from cspca_training.dataset import Annotation, Case, Truth
from cspca_training.evaluation.matching import Detection, Match, dice, match_lesions, match_scribbles
from cspca_training.evaluation.scores import CaseScore, Scores


def score_predictions(scored: Iterable[tuple[Case, Truth, Prediction]]) -> Scores:
    """Score predictions one at a time, keeping only a few numbers of each."""
    return Scores([score_prediction(case, truth, prediction) for case, truth, prediction in scored])


def score_prediction(case: Case, truth: Truth, prediction: Prediction) -> CaseScore:
    detections = [Detection(lesion.region, lesion.score) for lesion in prediction.lesions]
    return CaseScore(
        name=case.name,
        patient=case.patient,
        annotation=case.annotation,
        likelihood=challenge_likelihood(prediction),
        matches=match(detections, truth.lesion, case.annotation),
        gland_dice=dice(prediction.gland, truth.gland) if truth.gland.voxels else None,
    )


def match(detections: Sequence[Detection], truth: Region, annotation: Annotation) -> tuple[Match, ...]:
    return (match_scribbles if annotation is Annotation.SCRIBBLES else match_lesions)(detections, truth)
