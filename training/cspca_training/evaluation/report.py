"""The content of `metrics.json`."""

from collections.abc import Iterator, Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import asdict, replace

from cspca.writers.report.wording import counted
from cspca_training.dataset import Annotation
from cspca_training.evaluation.bootstrap import Bootstrap, Interval
from cspca_training.evaluation.case_level import Comparator, clinical_predictors, missed_cases, operating_points
from cspca_training.evaluation.caveats import comparison_caveats, coverage_caveats, validity_caveats
from cspca_training.evaluation.console import report_lines
from cspca_training.evaluation.evaluation import Evaluation
from cspca_training.evaluation.metrics import GLAND_METRICS, TOUCH_METRICS, Counts, Metric, Metrics
from cspca_training.evaluation.operating_points import OperatingPoint, Predictor
from cspca_training.evaluation.paired import PairedComparison
from cspca_training.evaluation.wording import basis

FORMAT_VERSION = 2
NO_EXAM = "No exam was found for this line."


class Touches(Struct, frozen=True, kw_only=True):
    """Cases with only scribbles, together with the negative ones. A hit is a candidate that touches a scribble."""

    scribbled_cases: int
    negative_cases: int
    scribbles: int
    touched: int
    touched_at_1fp: int
    candidates_off_scribbles: int
    touch_ap: float | None

    @classmethod
    def of(cls, metrics: Metrics) -> Self | None:
        touches, scribbled = metrics.touches, metrics.count(Annotation.SCRIBBLES)
        if not scribbled:
            return None
        return cls(
            scribbled_cases=scribbled,
            negative_cases=len(touches.by_case) - scribbled,
            scribbles=touches.lesions,
            touched=touches.hits,
            touched_at_1fp=touches.hits_at_1fp,
            candidates_off_scribbles=touches.false_positives,
            touch_ap=touches.ap,
        )


class Report(Struct, frozen=True, kw_only=True):
    """One folder's figures, which `print` shows in words. `docs/evaluation.md` describes the fields.

    Attributes:
        basis: For each metric that has a value, in the order in which they are shown, its counts in words.
        missed: The positive cases under the model's first operating point.
        files: The checksums of the files beside `metrics.json`, by which a rerun knows that it may replace them.
    """

    format_version: int = FORMAT_VERSION
    auroc: float | None
    ap: float | None
    score: float | None
    sensitivity_at_1fp: float | None
    max_sensitivity: float | None
    fp_per_patient: float | None
    gland_dice: float | None
    gland_hausdorff_mm: float | None
    gland_surface_distance_mm: float | None
    touch_sensitivity_at_1fp: float | None
    touch_ap: float | None
    touch_score: float | None
    counts: Counts
    basis: dict[Metric, str]
    intervals: dict[Metric, Interval]
    undefined: dict[Metric, str]
    candidate_touches_scribble: Touches | None
    operating_points: list[OperatingPoint]
    comparators: dict[Predictor, Comparator]
    missed: list[str]
    warnings: list[str]
    predictions: str
    truth: str
    models: list[str]
    simulated_cases: int
    trained_on: list[str]
    failed: dict[str, str]
    undetermined: list[str]
    unlabelled: dict[str, str]
    not_predicted: list[str]
    unmatched_rows: dict[int, str]
    comparison: "FolderComparison | None" = None
    files: dict[str, str] = {}

    @classmethod
    def of(cls, evaluation: Evaluation, bootstrap: Bootstrap, *, rounds: int) -> Self:
        metrics, points = evaluation.metrics, operating_points(evaluation)
        intervals = {metric: bootstrap.interval(metric) for metric in metrics.defined}
        undefined = [metric for metric in Metric if metrics[metric] is None and metric not in TOUCH_METRICS]
        comparators = {
            predictor: Comparator.of(values, evaluation, rounds=rounds)
            for predictor, values in clinical_predictors(evaluation).items()
        }
        is_models_own = bool(points) and points[0].predictor in (Predictor.TOP_SCORE, Predictor.LIKELIHOOD)
        return cls(
            auroc=metrics.auroc,
            ap=metrics.ap,
            score=metrics.score,
            sensitivity_at_1fp=metrics.sensitivity_at_1fp,
            max_sensitivity=metrics.max_sensitivity,
            fp_per_patient=metrics.fp_per_patient,
            gland_dice=metrics.gland_dice,
            gland_hausdorff_mm=metrics.gland_hausdorff_mm,
            gland_surface_distance_mm=metrics.gland_surface_distance_mm,
            touch_sensitivity_at_1fp=metrics.touch_sensitivity_at_1fp,
            touch_ap=metrics.touch_ap,
            touch_score=metrics.touch_score,
            counts=metrics.counts,
            basis={metric: basis(metric, metrics) for metric in metrics.defined},
            intervals={metric: interval for metric, interval in intervals.items() if interval},
            undefined={metric: _why_undefined(metric, metrics) for metric in undefined},
            candidate_touches_scribble=Touches.of(metrics),
            operating_points=points,
            comparators={predictor: comparator for predictor, comparator in comparators.items() if comparator},
            missed=missed_cases(evaluation, points[0]) if is_models_own else [],
            warnings=[*validity_caveats(evaluation), *coverage_caveats(evaluation)],
            predictions=str(evaluation.predictions.path),
            truth=str(evaluation.truth.path),
            models=evaluation.models,
            simulated_cases=len(evaluation.simulated),
            trained_on=evaluation.training_cases,
            failed=evaluation.failures,
            undetermined=evaluation.undetermined,
            unlabelled=dict(evaluation.unlabelled),
            not_predicted=evaluation.not_predicted,
            unmatched_rows=dict(evaluation.truth.unmatched_rows),
        )

    def without_ids(self) -> Self:
        """The report as it is written. Its file gets shared, so it names a table's rows by their lines alone."""
        comparison = self.comparison and replace(self.comparison, other=self.comparison.other.without_ids())
        return replace(self, unmatched_rows=dict.fromkeys(self.unmatched_rows, NO_EXAM), comparison=comparison)

    def lines(self) -> Iterator[str]:
        return report_lines(self)

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def __repr__(self) -> str:
        shown = [metric for metric in (Metric.AUROC, Metric.AP, Metric.TOUCH_AP) if metric in self.basis]
        values = [f"{metric}={getattr(self, metric):.3f}" for metric in shown]
        cases, warnings = counted(self.counts.cases, "case"), counted(len(self.warnings), "warning")
        return f"Report({', '.join([cases, *values, warnings])})"


class FolderComparison(PairedComparison, frozen=True, kw_only=True):
    """A folder against another, with the other's own report."""

    warnings: list[str]
    other: Report


def compare_folders(
    evaluations: Sequence[Evaluation], bootstraps: Sequence[Bootstrap], *, rounds: int
) -> FolderComparison:
    first, second = evaluations
    paired = PairedComparison.resampled(first.metrics, second.metrics, *bootstraps)
    return FolderComparison(
        **asdict(paired),
        warnings=list(comparison_caveats(first, second)),
        other=Report.of(second, bootstraps[1], rounds=rounds),
    )


def _why_undefined(metric: Metric, metrics: Metrics) -> str:
    if metric in GLAND_METRICS:
        return "undefined: no case has both a predicted and a true gland mask"
    if metric in (Metric.AUROC, Metric.SCORE) and metrics.auroc is None:
        return f"undefined: every case is {'positive' if metrics.cases[0].positive else 'negative'}"
    return "undefined: no case has a whole lesion mask with a lesion in it"
