import math
from dataclasses import replace

import numpy as np
import pytest

from cspca.model.calibration import Calibration, LikelihoodKind, sigmoid
from cspca_training.train.calibration import ScoredExam, fit_calibration, fit_trend
from cspca_training.train.threshold import fit_threshold


def cohort(count):
    """True log-odds are 1 + 2 logit(score) + ln(density) + 0.05 (age - 65). One in four lacks each clinical value."""
    random, exams = np.random.default_rng(0), []
    for log_odds, log_density, age in random.normal((0, -1.9, 65), (1, 0.6, 8), (count, 3)):
        exam = ScoredExam(
            top_score=sigmoid(log_odds),
            positive=bool(random.logistic() < 1 + 2 * log_odds + log_density + 0.05 * (age - 65)),
            psa_density=math.exp(log_density) if random.random() < 0.75 else None,
            age=age if random.random() < 0.75 else None,
        )
        exams.append(exam)
    return exams


def scored(positives, negatives):
    classes = ((True, positives), (False, negatives))
    return [ScoredExam(top_score=score, positive=positive) for positive, scores in classes for score in scores]


def test_enough_exams_give_the_true_probability():
    calibration = fit_calibration(cohort(6000))
    assert calibration.kind is LikelihoodKind.PROBABILITY
    assert calibration.likelihood(0.5, math.exp(-1)) == pytest.approx(0.5, abs=0.04)
    assert calibration.likelihood(0.5, math.exp(-3)) == pytest.approx(sigmoid(-2), abs=0.04)
    assert calibration.likelihood(0.5, math.exp(-1), age=85) == pytest.approx(sigmoid(1), abs=0.05)
    assert calibration.likelihood(0.5, None) == pytest.approx(0.3, abs=0.04)


def test_clinical_values_that_few_exams_have_are_not_fitted():
    exams = cohort(400)
    calibration = fit_calibration(exams[:20] + [replace(exam, age=None, psa_density=None) for exam in exams[20:]])
    assert (calibration.kind, calibration.age) == (LikelihoodKind.PROBABILITY, None)
    assert calibration.with_density.density == fit_calibration([]).with_density.density


def test_few_exams_give_a_ranking_score_that_still_uses_density():
    calibration = fit_calibration(cohort(40))
    assert calibration.kind is LikelihoodKind.RANKING_SCORE
    assert (
        calibration.likelihood(0.6, 0.05) < calibration.likelihood(0.6, None) == 0.6 < calibration.likelihood(0.6, 0.5)
    )
    assert 0 < calibration.likelihood(0.0, 0.05) < calibration.likelihood(1.0, 7.0) < 1
    assert fit_calibration(cohort(40), least=5).kind is LikelihoodKind.PROBABILITY


def test_the_trend_calibrates_an_ensemble_from_the_scores_of_noisy_members():
    random = np.random.default_rng(0)
    truth = random.normal(0, 1, 6000)
    members = truth[:, None] + random.normal(0, 1, (len(truth), 5))
    ensemble, positive = members.mean(axis=1), random.logistic(size=len(truth)) < truth
    single, together = (
        [ScoredExam(top_score=sigmoid(one), positive=label) for one, label in zip(log_odds, positive, strict=True)]
        for log_odds in (members[:, 0], ensemble)
    )
    trend = fit_trend(np.vectorize(sigmoid)(members[:75]).tolist(), [sigmoid(one) for one in ensemble[:75]])
    right = fit_calibration(together).scans_only.score
    assert fit_calibration(single).scans_only.score < 0.65 * right
    assert fit_calibration(single, trend=trend).scans_only.score == pytest.approx(right, rel=0.15)


def test_the_papers_likelihood_is_the_top_score():
    assert Calibration().likelihood(0.37, 0.5) == 0.37


@pytest.mark.parametrize(
    ("exams", "sensitivity", "score", "detected", "cleared"),
    [
        (scored([0.9, 0.8, 0.6, 0.2], [0.7, 0.4, 0]), 0.75, 0.5, 3, 2),
        (scored([0.9, 0.8, 0.6, 0.2], [0.7, 0.4, 0]), 0.9, 0.1, 4, 1),
        (scored([0.1 * number for number in range(1, 11)], []), 0.7, 0.35, 7, 0),
        (scored([0.9, 0], [0.3, 0]), 0.9, 0, 1, 1),
        (scored([0.5, 0.5], [0.5, 0.3]), 0.5, 0.4, 2, 1),
        (scored([], [0.3, 0]), 0.9, 0, 0, 1),
    ],
)
def test_the_threshold_reaches_the_sensitivity_and_counts_its_evidence(exams, sensitivity, score, detected, cleared):
    threshold = fit_threshold(exams, sensitivity=sensitivity)
    assert threshold.score == pytest.approx(score)
    assert (threshold.evidence.detected, threshold.evidence.cleared) == (detected, cleared)
    assert threshold.evidence.positives + threshold.evidence.negatives == len(exams)
