import math

import msgspec
import numpy as np
import pytest

from cspca.model.calibration import Calibration, LikelihoodKind
from cspca_training.dataset import Annotation
from cspca_training.train.calibration import ScoredCase, fit_calibration
from toy_dataset import toy_case


def cohort(count, *, simulated=False):
    """Cases whose true log-odds are 1 + 2 logit(score) + ln(density). One in four has no density."""
    random, (case, _, _), scored = np.random.default_rng(0), toy_case(0), []
    for log_odds, log_density in zip(random.normal(0, 1, count), random.normal(-1.9, 0.6, count), strict=True):
        positive = random.logistic() < 1 + 2 * log_odds + log_density
        changed = msgspec.structs.replace(
            case,
            annotation=Annotation.MASK if positive else Annotation.NEGATIVE,
            simulated=simulated,
            psa_density=math.exp(log_density) if random.random() < 0.75 else None,
        )
        scored.append(ScoredCase(changed, 1 / (1 + math.exp(-log_odds))))
    return scored


def test_enough_real_exams_give_the_true_probability():
    calibration = fit_calibration(cohort(4000))
    assert calibration.kind is LikelihoodKind.PROBABILITY
    assert calibration.likelihood(0.5, math.exp(-1)) == pytest.approx(0.5, abs=0.04)
    assert calibration.likelihood(0.5, math.exp(-3)) == pytest.approx(1 / (1 + math.exp(2)), abs=0.04)
    assert calibration.likelihood(0.5, None) == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("scored", [cohort(40), cohort(400, simulated=True)])
def test_few_real_exams_give_a_ranking_score_that_still_uses_density(scored):
    calibration = fit_calibration(scored)
    assert calibration.kind is LikelihoodKind.RANKING_SCORE
    assert (
        calibration.likelihood(0.6, 0.05) < calibration.likelihood(0.6, None) == 0.6 < calibration.likelihood(0.6, 0.5)
    )
    assert 0 < calibration.likelihood(0.0, 0.05) < calibration.likelihood(1.0, 7.0) < 1


def test_the_papers_likelihood_is_the_top_score():
    assert Calibration().likelihood(0.37, 0.5) == 0.37
