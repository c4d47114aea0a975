"""`Metrics` for many bootstrap samples at once, which takes picai_eval longer than scoring the cases did.

A sample is a row of weights, which say how often it holds each case. A metric that it leaves undefined is NaN.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from cspca.imaging.geometry import Floats
from cspca_training.dataset import Annotation
from cspca_training.evaluation.lesion_metrics import Curve
from cspca_training.evaluation.metrics import EvaluatedCase, Metric


@np.errstate(invalid="ignore", divide="ignore")
def weighted_roc(cases: Sequence[EvaluatedCase], weights: Floats) -> Curve:
    """Each sample's true (y) against its false (x) positive rate, as (samples, thresholds)."""
    counts = _falling_counts([case.likelihood for case in cases], [case.positive for case in cases], weights)
    return Curve(counts.x / counts.x[:, -1:], counts.y / counts.y[:, -1:])


@np.errstate(invalid="ignore", divide="ignore")
def weighted_metrics(cases: Sequence[EvaluatedCase], weights: Floats) -> dict[Metric, Floats]:
    """Each metric in each of the samples in `weights` (samples, cases)."""
    roc = weighted_roc(cases, weights)
    auroc = np.asarray(np.trapezoid(roc.y, roc.x))
    overlaps = _lesion_metrics(cases, weights, Annotation.MASK)
    touches = _lesion_metrics(cases, weights, Annotation.SCRIBBLES)
    glands = [case.gland for case in cases]
    return overlaps | {
        Metric.AUROC: auroc,
        Metric.SCORE: (auroc + overlaps[Metric.AP]) / 2,
        Metric.TOUCH_AP: touches[Metric.AP],
        Metric.TOUCH_SENSITIVITY_AT_1FP: touches[Metric.SENSITIVITY_AT_1FP],
        Metric.TOUCH_SCORE: (auroc + touches[Metric.AP]) / 2,
        Metric.GLAND_DICE: _mean([gland.dice if gland else None for gland in glands], weights),
        Metric.GLAND_HAUSDORFF_MM: _mean([gland.hausdorff_mm if gland else None for gland in glands], weights),
        Metric.GLAND_SURFACE_DISTANCE_MM: _mean(
            [gland.surface_distance_mm if gland else None for gland in glands], weights
        ),
    }


def _lesion_metrics(cases: Sequence[EvaluatedCase], weights: Floats, annotation: Annotation) -> dict[Metric, Floats]:
    judged = [number for number, case in enumerate(cases) if case.is_judged_with(annotation)]
    matches = [(number, match) for number in judged for match in cases[number].matches or ()]
    lesions = weights[:, [number for number, match in matches if match.lesion]].sum(axis=1)
    exams = weights[:, judged].sum(axis=1)
    found = [(number, match) for number, match in matches if match.score > 0]
    counts = _falling_counts(
        [match.score for _, match in found],
        [match.lesion for _, match in found],
        weights[:, [number for number, _ in found]],
    )
    false_positives, hits = counts.x, counts.y
    precision = hits / np.maximum(hits + false_positives, 1)
    return {
        Metric.AP: (np.diff(hits) * precision[:, 1:]).sum(axis=1) / lesions,
        Metric.SENSITIVITY_AT_1FP: np.where(false_positives <= exams[:, None], hits, 0).max(axis=1) / lesions,
        Metric.MAX_SENSITIVITY: hits[:, -1] / lesions,
        Metric.FP_PER_PATIENT: false_positives[:, -1] / exams,
    }


def _falling_counts(scores: ArrayLike, is_true: ArrayLike, weights: Floats) -> Curve:
    """How many false (x) and true (y) ones reach a threshold that falls from above all scores through each of them."""
    order = np.argsort(np.negative(scores))
    falling, true = np.asarray(scores)[order], np.asarray(is_true, dtype=bool)[order]
    ends = np.flatnonzero(np.diff([np.inf, *falling, -np.inf]))
    false_counts, true_counts = (np.pad(weights[:, order] * kind, ((0, 0), (1, 0))) for kind in (~true, true))
    return Curve(false_counts.cumsum(axis=1)[:, ends], true_counts.cumsum(axis=1)[:, ends])


def _mean(values: Sequence[float | None], weights: Floats) -> Floats:
    numbers = np.array(values, dtype=float)
    known = ~np.isnan(numbers)
    return weights[:, known] @ numbers[known] / weights[:, known].sum(axis=1)
