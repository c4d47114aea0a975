"""Our figures against picai_eval's on whole volumes, and the right figures where picai_eval's are wrong."""

import numpy as np
import pytest
from msgspec.structs import replace

from cspca.imaging.components import components
from cspca.imaging.geometry import Geometry, Region
from cspca.system.quiet import import_quietly
from cspca_training.dataset import Annotation
from cspca_training.evaluation.bootstrap import Bootstrap
from cspca_training.evaluation.gland import GlandAgreement, compare_glands
from cspca_training.evaluation.matching import Detection, Match, match_lesions, match_scribbles
from cspca_training.evaluation.metrics import EvaluatedCase, Metric, Metrics
from cspca_training.evaluation.paired import PairedComparison, Verdict
from cspca_training.evaluation.weighted import weighted_metrics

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
    return EvaluatedCase(name=name, patient=name, annotation=annotation, likelihood=likelihood, matches=tuple(matches))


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
    ours = Metrics(cases)

    for number, scored in enumerate(cases):
        matches = sorted((match.lesion, match.score, match.overlap) for match in scored.matches)
        assert matches == sorted(theirs.lesion_results[number])
    assert 0 < ours.counts.hits < ours.counts.lesions == theirs.num_lesions
    assert (ours.auroc, ours.ap, ours.score) == pytest.approx((theirs.auroc, theirs.AP, theirs.score))
    assert ours.sensitivity_at_1fp == pytest.approx(theirs.lesion_TPR_at_FPR(1))
    assert ours.max_sensitivity == pytest.approx(theirs.lesion_TPR[-1])
    assert ours.fp_per_patient == pytest.approx(theirs.lesion_FPR[-2])


def test_a_perfect_result_has_full_sensitivity():
    scores = Metrics([case([Match(True, 0.9)], 0.9), case([Match(True, 0.6)], 0.6), case([], 0.0)])
    assert (scores.sensitivity_at_1fp, scores.max_sensitivity, scores.score) == (1, 1, 1)


def test_tied_scores_pass_the_one_fp_limit_together():
    scores = Metrics([case([Match(True, 0.5), Match(False, 0.5), Match(False, 0.5)])])
    assert (scores.sensitivity_at_1fp, scores.max_sensitivity, scores.fp_per_patient) == (0, 1, 2)


@pytest.mark.filterwarnings("error")
def test_what_the_cases_leave_undefined_is_none():
    assert [Metrics([])[metric] for metric in Metric] == [None] * len(Metric)
    negatives = Metrics([case([]), case([])])
    assert {metric for metric in Metric if negatives[metric] is not None} == {Metric.FP_PER_PATIENT}
    missed = Metrics([case([Match(True, 0.0)])])
    assert (missed.auroc, missed.score, missed.ap, missed.sensitivity_at_1fp) == (None, None, 0, 0)


def test_scribbles_are_scored_by_touch_and_apart_from_iou():
    scribbles = block((1, 2), (2, 3), (2, 3)) | block((2, 3), (9, 10), (9, 10)) | block((4, 5), (30, 31), (30, 31))
    detections = [
        Detection(Region.of(block((0, 4), (0, 12), (0, 12))), 0.75),
        Detection(Region.of(block((0, 2), (20, 24), (0, 4))), 0.25),
    ]
    scribbled = case(match_scribbles(detections, Region.of(scribbles)), 0.75, Annotation.SCRIBBLES)
    scores = Metrics([scribbled, case([], 0.1)])
    assert (scores.touches.lesions, scores.touches.hits, scores.touches.false_positives) == (3, 2, 1)
    assert (scores.auroc, scores.ap, scores.fp_per_patient) == (1, None, 0)


def test_glands_are_compared_by_overlap_and_in_millimetres():
    grid = Geometry(SHAPE[::-1], (0.5, 0.5, 3.0), (0, 0, 0), (1, 0, 0, 0, 1, 0, 0, 0, 1))
    truth, found = Region.of(block((0, 6), (0, 20), (0, 20))), Region.of(block((0, 6), (0, 20), (0, 28)))
    nothing = Region.of(np.zeros(SHAPE, dtype=bool))
    agreement = compare_glands(found, truth, grid)
    assert (agreement.dice, agreement.hausdorff_mm) == pytest.approx((2 * 20 / (20 + 28), 8 * 0.5))
    assert 0 < agreement.surface_distance_mm < agreement.hausdorff_mm
    assert (compare_glands(nothing, truth, grid).dice, compare_glands(found, nothing, grid)) == (0, None)


def test_the_bootstrap_keeps_a_patients_exams_together():
    studies = [case([Match(True, 0.9)]), case([Match(True, 0.0)])]
    together = [replace(study, patient=patient) for patient in "abcde" for study in studies]
    apart = [replace(study, patient=str(number)) for number, study in enumerate(together)]
    narrow, wide, few = (Bootstrap.of(Metrics(cases), rounds=40) for cases in (together, apart, apart[1:]))
    assert (narrow.interval(Metric.MAX_SENSITIVITY).low, narrow.interval(Metric.MAX_SENSITIVITY).high) == (0.5, 0.5)
    assert wide.interval(Metric.MAX_SENSITIVITY).low < 0.5 < wide.interval(Metric.MAX_SENSITIVITY).high
    assert (wide.interval(Metric.AUROC), few.interval(Metric.MAX_SENSITIVITY)) == (None, None)


@pytest.mark.filterwarnings("error")
def test_the_bootstraps_own_arithmetic_equals_picai_evals_on_each_sample():
    rng = np.random.default_rng(0)
    cases = []
    for annotation in [Annotation.MASK, Annotation.SCRIBBLES, Annotation.NEGATIVE, Annotation.POSITIVE] * 4:
        lesions = [
            Match(True, score / 4) for score in rng.integers(4, size=2 * (annotation is not Annotation.NEGATIVE))
        ]
        false_positives = [Match(False, score / 4) for score in rng.integers(1, 4, size=rng.integers(4))]
        matches = (*lesions, *false_positives) if annotation.locates_lesions else None
        gland = GlandAgreement(dice=rng.random(), hausdorff_mm=rng.choice([None, 3.0, 5.0]))
        cases.append(replace(case([], rng.integers(4) / 4, annotation), matches=matches, gland=gland))
    weights = rng.poisson([[1.0]] * 20 + [[0.2]] * 20, (40, len(cases)))

    samples = weighted_metrics(cases, weights.astype(float))

    for number, counts in enumerate(weights):
        sample = Metrics([each for each, count in zip(cases, counts, strict=True) for _ in range(count)])
        expected = np.array([sample[metric] for metric in Metric], dtype=float)
        assert [samples[metric][number] for metric in Metric] == pytest.approx(expected, nan_ok=True)


def scribbled_site(*, found, count=12):
    """`count` scribbled cases, of which the model finds the first `found`, and as many with one false positive."""
    scores = [0.9 * (number < found) for number in range(count)]
    scribbled = [case([Match(True, score)], score, Annotation.SCRIBBLES, f"p{n}") for n, score in enumerate(scores)]
    return Metrics(scribbled + [case([Match(False, 0.3)], 0.3, name=f"n{number}") for number in range(count)])


@pytest.mark.parametrize(
    ("first", "second", "count", "verdict"),
    [
        (12, 4, 12, Verdict.BETTER),
        (4, 12, 12, Verdict.WORSE),
        (9, 8, 12, Verdict.NOT_DISTINGUISHABLE),
        (8, 8, 12, Verdict.NO_DIFFERENCE),
        (5, 0, 5, Verdict.NOT_DISTINGUISHABLE),
    ],
)
def test_a_paired_comparison_ends_in_a_verdict(first, second, count, verdict):
    sites = [scribbled_site(found=found, count=count) for found in (first, second)]
    comparison = PairedComparison.of(*sites, rounds=60)
    lines = list(comparison.lines(first="the new model", second="starter"))
    assert (comparison.verdict, comparison.decided_by) == (verdict, Metric.TOUCH_SCORE if count == 12 else None)
    assert f"{first} of {count} scribbles" in lines[2]
    assert verdict in lines[-1]
