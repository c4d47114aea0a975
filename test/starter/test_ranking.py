from types import SimpleNamespace

import numpy as np
import pytest

from cspca.imaging.geometry import NOTHING, Region
from cspca.model.ranking import CandidateFeatures, Ranking
from cspca_training.train.ranking import LabelledCandidate, fit_ranking, label_candidates


def drawn(count, ranking):
    """Candidates that are lesions as often as a ranking says."""
    random = np.random.default_rng(0)
    for _ in range(count):
        features = CandidateFeatures(
            network_score=random.uniform(0.05, 0.95),
            lowest_adc=random.normal(900, 200),
            peripheral_share=random.integers(2),
            volume_ml=random.lognormal(-0.7, 1),
        )
        yield LabelledCandidate(features=features, is_lesion=random.random() < ranking.score(features))


def test_the_fit_recovers_the_ranking_that_made_the_labels():
    true = Ranking(intercept=-1, weights=(0.8, -1.2, 0.6, 0.3))
    fitted = fit_ranking(list(drawn(4000, true)))
    assert (fitted.intercept, *fitted.weights) == pytest.approx((true.intercept, *true.weights), abs=0.15)


@pytest.mark.parametrize(("count", "intercept"), [(0, 0), (50, 0), (400, -5), (400, 5)])
def test_too_few_of_either_class_give_no_ranking(count, intercept):
    assert fit_ranking(list(drawn(count, Ranking(intercept=intercept, weights=(1, 0, 0, 0))))) is None


def test_a_ranking_never_turns_the_networks_scores_round():
    assert fit_ranking(list(drawn(400, Ranking(intercept=0, weights=(-1, 0, 0, 0))))) is None


def test_a_candidate_is_a_lesion_if_a_tenth_of_it_lies_on_one():
    square = Region.of(np.ones((1, 20, 20), dtype=bool))
    candidates = [SimpleNamespace(region=square.shifted((0, 0, x)), features=None) for x in (0, 18, 19, 40)]
    findings = SimpleNamespace(candidates=candidates)
    assert [one.is_lesion for one in label_candidates(findings, square)] == [True, True, False, False]
    assert not any(one.is_lesion for one in label_candidates(findings, NOTHING))
