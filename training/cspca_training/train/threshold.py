"""Setting the threshold from the scores of exams that the networks had not trained on."""

import math
from collections.abc import Sequence

from cspca.model.threshold import Threshold, ThresholdEvidence
from cspca_training.train.calibration import ScoredExam


def fit_threshold(exams: Sequence[ScoredExam], *, sensitivity: float, cases: str = "held-out exams") -> Threshold:
    """The threshold at which at least this share of the positive exams has a suspicious candidate.

    It lies halfway between the last score that is needed and the next lower one, so that rounding moves no exam across
    it. It is 0, and every candidate is suspicious, if no exam is positive or too many have no candidate.
    `cases` says what the exams are, for the evidence.
    """
    positives = sorted((exam.top_score for exam in exams if exam.positive), reverse=True)
    needed = max(1, math.ceil(round(sensitivity * len(positives), 6)))
    last_needed = positives[needed - 1] if positives else 0.0
    next_lower = max((exam.top_score for exam in exams if exam.top_score < last_needed), default=0.0)
    score = (last_needed + next_lower) / 2

    def is_suspicious(exam: ScoredExam) -> bool:
        return exam.top_score > 0 and exam.top_score >= score

    evidence = ThresholdEvidence(
        aimed_sensitivity=sensitivity,
        detected=sum(exam.positive and is_suspicious(exam) for exam in exams),
        positives=len(positives),
        cleared=sum(not exam.positive and not is_suspicious(exam) for exam in exams),
        negatives=len(exams) - len(positives),
        cases=cases,
    )
    return Threshold(score=score, evidence=evidence)
