"""Our figures against picai_eval's on whole volumes, and the right figures where picai_eval's are wrong."""

import numpy as np
import pytest
from msgspec.structs import replace

from cspca.imaging.components import components
from cspca.imaging.geometry import Region
from cspca.system.quiet import import_quietly
from cspca_training.dataset import Annotation
from cspca_training.evaluation.bootstrap import Bootstrap, intervals
from cspca_training.evaluation.matching import Detection, Match, dice, match_lesions, match_scribbles
from cspca_training.evaluation.scores import CaseScore, Metric, Scores

SHAPE = (6, 32, 32)


def block(*spans):
    mask = np.zeros(SHAPE, dtype=bool)
    mask[tuple(slice(*span) for span in spans)] = True
    return mask


def random_blocks(rng, count):
    mask = np.zeros(SHAPE, dtype=bool)
    for _ in range(count):
        start = rng.integers(0, [4, 24, 24])
        mask |= block(*zip(start, start + rng.integers([1, 3, 3], [4, 12, 12]), strict=True))
    return mask


def case(matches, likelihood=0.5, annotation=None, name="case"):
    positive = any(match.lesion for match in matches)
    annotation = annotation or (Annotation.MASK if positive else Annotation.NEGATIVE)
    return CaseScore(name=name, patient=name, annotation=annotation, likelihood=likelihood, matches=tuple(matches))


@pytest.mark.parametrize("seed", range(4))
def test_figures_equal_picai_evals_on_random_cases(seed):
    rng = np.random.default_rng(seed)
    maps, truths, cases = [], [], []
    for _ in range(40):
        truth = random_blocks(rng, rng.integers(0, 4))
        found = (np.roll(truth, rng.integers(0, 4), axis=2) | random_blocks(rng, 4)) & ~random_blocks(rng, 3)
        detections = [Detection(part, rng.integers(1, 30) / 30) for part in components(Region.of(found))]
        scores = sum((each.region.dense(SHAPE) * each.score for each in detections), np.zeros(SHAPE))
        maps.append(scores.astype(np.float32))
        truths.append(truth)
        cases.append(case(match_lesions(detections, Region.of(truth)), scores.max()))

    theirs = import_quietly("picai_eval").evaluate(y_det=maps, y_true=truths, num_parallel_calls=1)
    ours = Scores(cases)

    for number, scored in enumerate(cases):
        matches = sorted((match.lesion, match.score, match.overlap) for match in scored.matches)
        assert matches == sorted(theirs.lesion_results[number])
    assert 0 < ours.counts.hits < ours.counts.lesions == theirs.num_lesions
    assert (ours.auroc, ours.ap, ours.score) == pytest.approx((theirs.auroc, theirs.AP, theirs.score))
    assert ours.sensitivity_at_1fp == pytest.approx(theirs.lesion_TPR_at_FPR(1))
    assert ours.max_sensitivity == pytest.approx(theirs.lesion_TPR[-1])
    assert ours.fp_per_patient == pytest.approx(theirs.lesion_FPR[-2])


def test_a_perfect_result_has_full_sensitivity():
    scores = Scores([case([Match(True, 0.9)], 0.9), case([Match(True, 0.6)], 0.6), case([], 0.0)])
    assert (scores.sensitivity_at_1fp, scores.max_sensitivity, scores.score) == (1, 1, 1)


def test_tied_scores_pass_the_one_fp_limit_together():
    scores = Scores([case([Match(True, 0.5), Match(False, 0.5), Match(False, 0.5)])])
    assert (scores.sensitivity_at_1fp, scores.max_sensitivity, scores.fp_per_patient) == (0, 1, 2)


@pytest.mark.filterwarnings("error")
def test_what_the_cases_leave_undefined_is_none():
    assert [Scores([])[metric] for metric in Metric] == [None] * len(Metric)
    negatives = Scores([case([]), case([])])
    assert {metric for metric in Metric if negatives[metric] is not None} == {Metric.FP_PER_PATIENT}
    missed = Scores([case([Match(True, 0.0)])])
    assert (missed.auroc, missed.score, missed.ap, missed.sensitivity_at_1fp) == (None, None, 0, 0)


def test_scribbles_are_scored_by_touch_and_apart_from_iou():
    scribbles = block((1, 2), (2, 3), (2, 3)) | block((2, 3), (9, 10), (9, 10)) | block((4, 5), (30, 31), (30, 31))
    detections = [
        Detection(Region.of(block((0, 4), (0, 12), (0, 12))), 0.75),
        Detection(Region.of(block((0, 2), (20, 24), (0, 4))), 0.25),
    ]
    scribbled = case(match_scribbles(detections, Region.of(scribbles)), 0.75, Annotation.SCRIBBLES)
    scores = Scores([scribbled, case([], 0.1)])
    assert (scores.touches.lesions, scores.touches.hits, scores.touches.false_positives) == (3, 2, 1)
    assert (scores.auroc, scores.ap, scores.fp_per_patient) == (1, None, 0)


def test_dice():
    truth, found = Region.of(block((0, 2), (0, 4), (0, 4))), Region.of(block((0, 2), (0, 4), (2, 10)))
    nothing = Region.of(np.zeros(SHAPE, dtype=bool))
    assert dice(found, truth) == pytest.approx(2 * 16 / (32 + 64))
    assert (dice(nothing, truth), dice(found, nothing)) == (0, None)


def test_the_bootstrap_keeps_a_patients_exams_together():
    studies = [case([Match(True, 0.9)]), case([Match(True, 0.0)])]
    together = [replace(study, patient=patient) for patient in "abc" for study in studies]
    apart = [replace(study, patient=str(number)) for number, study in enumerate(together)]
    narrow, wide = (intervals(Bootstrap.of(cases, rounds=40).values) for cases in (together, apart))
    assert (narrow[Metric.MAX_SENSITIVITY].low, narrow[Metric.MAX_SENSITIVITY].high) == (0.5, 0.5)
    assert wide[Metric.MAX_SENSITIVITY].low < 0.5 < wide[Metric.MAX_SENSITIVITY].high
    assert Metric.AUROC not in wide
