from types import SimpleNamespace

import numpy as np
import pytest

from cspca.imaging.geometry import NOTHING, Region
from cspca.model.ranking import CandidateFeatures, Ranking
from cspca_training.train.ranking import LabelledCandidate, are_enough, fit_ranking, label_candidates

NETWORKS_ALONE = Ranking(intercept=0, weights=(1, 0, 0, 0))


def drawn(count, ranking, *, each_patient=3):
    """Candidates that are lesions as often as a ranking says."""
    random = np.random.default_rng(0)
    for number in range(count):
        features = CandidateFeatures(
            network_score=random.uniform(0.05, 0.95),
            lowest_adc=random.normal(900, 200),
            peripheral_share=random.integers(2),
            volume_ml=random.lognormal(-0.7, 1),
        )
        is_lesion = random.random() < ranking.score(features)
        yield LabelledCandidate(features=features, is_lesion=is_lesion, patient=str(number // each_patient))


def test_the_fit_recovers_the_ranking_that_made_the_labels():
    true = Ranking(intercept=-1, weights=(0.8, -1.2, 0.6, 0.3))
    fitted = fit_ranking(list(drawn(4000, true)))
    assert (fitted.intercept, *fitted.weights) == pytest.approx((true.intercept, *true.weights), abs=0.15)


@pytest.mark.parametrize(("count", "intercept"), [(0, 0), (50, 0), (400, -5), (400, 5)])
def test_too_few_of_either_class_are_not_enough(count, intercept):
    assert not are_enough(list(drawn(count, Ranking(intercept=intercept, weights=(1, 0, 0, 0)))))


@pytest.mark.parametrize(("each_patient", "expected"), [(20, True), (25, False)])
def test_it_takes_five_patients_to_test_a_ranking(each_patient, expected):
    assert are_enough(list(drawn(100, NETWORKS_ALONE, each_patient=each_patient))) is expected


@pytest.mark.parametrize("count", [100, 300, 3000])
def test_features_that_add_nothing_leave_the_networks_scores_alone(count):
    assert fit_ranking(list(drawn(count, NETWORKS_ALONE))) is None


def test_a_ranking_never_turns_the_networks_scores_round():
    assert fit_ranking(list(drawn(400, Ranking(intercept=0, weights=(-1, 0, 0, 0))))) is None


def test_a_candidate_is_a_lesion_if_a_tenth_of_it_lies_on_one():
    square = Region.of(np.ones((1, 20, 20), dtype=bool))
    candidates = [SimpleNamespace(region=square.shifted((0, 0, x)), features=None) for x in (0, 18, 19, 40)]
    findings = SimpleNamespace(candidates=candidates)
    assert [one.is_lesion for one in label_candidates(findings, square, patient="a")] == [True, True, False, False]
    assert not any(one.is_lesion for one in label_candidates(findings, NOTHING, patient="a"))
