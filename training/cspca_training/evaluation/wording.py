"""Numbers and lists of names, as they stand in sentences and tables."""

from collections.abc import Collection

from cspca.writers.report.wording import counted
from cspca_training.dataset import Annotation
from cspca_training.evaluation.bootstrap import Interval
from cspca_training.evaluation.metrics import Metric, Metrics

LABEL_WIDTH = max(len(metric.label) for metric in Metric)
MOST_NAMES = 5


def some(names: Collection[str]) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(sorted(names)[:MOST_NAMES])
    return f"{shown} and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else shown


def with_interval(value: float, interval: Interval | None, *, sign: str = "") -> str:
    return f"{value:{sign}.3f}" + (f" ({interval.low:{sign}.3f} to {interval.high:{sign}.3f})" if interval else "")


def basis(metric: Metric, metrics: Metrics) -> str:
    """The counts that a metric rests on."""
    counts, touches = metrics.counts, metrics.touches
    scribbled = counted(metrics.count(Annotation.SCRIBBLES), "case")
    return {
        Metric.AUROC: f"{counts.positive_cases} positive and {counts.cases - counts.positive_cases} negative cases",
        Metric.AP: f"{counted(counts.lesions, 'lesion')}, {counted(counts.false_positives, 'false positive')} (FP)",
        Metric.SCORE: "the mean of AUROC and AP",
        Metric.SENSITIVITY_AT_1FP: f"{counts.hits_at_1fp} of {counted(counts.lesions, 'lesion')}",
        Metric.MAX_SENSITIVITY: f"{counts.hits} of {counted(counts.lesions, 'lesion')}",
        Metric.FP_PER_PATIENT: f"{counts.false_positives} in {counted(counts.lesion_level_cases, 'case')}",
        Metric.GLAND_DICE: f"the mean of {counted(counts.gland_cases, 'case')}",
        Metric.TOUCH_SENSITIVITY_AT_1FP: f"{touches.hits_at_1fp} of {touches.lesions} scribbles in {scribbled}",
        Metric.TOUCH_AP: f"{touches.hits} scribbles touched, {touches.false_positives} candidates touch none (FP)",
        Metric.TOUCH_SCORE: "the mean of AUROC and AP on scribbles",
    }.get(metric, "")
