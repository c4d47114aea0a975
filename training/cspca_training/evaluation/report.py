"""`metrics.json`, and the same in words."""

from collections.abc import Iterator
from typing import Self

from msgspec import Struct

from cspca_training.dataset import Annotation
from cspca_training.evaluation.bootstrap import Bootstrap, Interval, intervals
from cspca_training.evaluation.caveats import comparison_caveats, coverage_caveats, validity_caveats
from cspca_training.evaluation.folders import Evaluation
from cspca_training.evaluation.scores import Counts, Metric, Scores

FORMAT_VERSION = 1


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
    def of(cls, scores: Scores) -> Self | None:
        touches, scribbled = scores.touches, sum(case.annotation is Annotation.SCRIBBLES for case in scores.cases)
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
    """One folder's figures. `docs/evaluation.md` describes the fields."""

    format_version: int = FORMAT_VERSION
    auroc: float | None
    ap: float | None
    score: float | None
    sensitivity_at_1fp: float | None
    max_sensitivity: float | None
    fp_per_patient: float | None
    gland_dice: float | None
    counts: Counts
    intervals: dict[Metric, Interval]
    undefined: dict[Metric, str]
    candidate_touches_scribble: Touches | None
    warnings: list[str]
    predictions: str
    truth: str
    models: list[str]
    simulated_cases: int
    trained_on: list[str]
    failed: dict[str, str]
    unlabelled: dict[str, str]
    not_predicted: list[str]
    comparison: "Comparison | None" = None

    @classmethod
    def of(cls, evaluation: Evaluation, bootstrap: Bootstrap) -> Self:
        scores = evaluation.scores
        return cls(
            auroc=scores.auroc,
            ap=scores.ap,
            score=scores.score,
            sensitivity_at_1fp=scores.sensitivity_at_1fp,
            max_sensitivity=scores.max_sensitivity,
            fp_per_patient=scores.fp_per_patient,
            gland_dice=scores.gland_dice,
            counts=scores.counts,
            intervals=intervals(bootstrap.values),
            undefined={metric: _why_undefined(metric, scores) for metric in Metric if scores[metric] is None},
            candidate_touches_scribble=Touches.of(scores),
            warnings=[*coverage_caveats(evaluation), *validity_caveats(evaluation)],
            predictions=str(evaluation.outputs.folder),
            truth=str(evaluation.labels.folder),
            models=evaluation.models,
            simulated_cases=sum(map(evaluation.is_simulated, scores.cases)),
            trained_on=[case.name for case in scores.cases if evaluation.trained_on(case)],
            failed=evaluation.failures,
            unlabelled=dict(evaluation.unlabelled),
            not_predicted=evaluation.left_out,
        )

    def lines(self) -> Iterator[str]:
        counts = self.counts
        yield f"{self.predictions}: {counts.cases} cases of {counts.patients} patients, with 95 % intervals"
        for metric in Metric:
            figure = self.undefined.get(metric) or _with_interval(getattr(self, metric), self.intervals.get(metric))
            yield f"  {metric.label:<20} {figure}" + ("" if metric in self.undefined else _basis(metric, counts))
        if touches := self.candidate_touches_scribble:
            yield (
                f"  Candidate touches scribble: {touches.touched} of {touches.scribbles} scribbles in "
                f"{touches.scribbled_cases} cases ({touches.touched_at_1fp} at 1 FP)"
            )
        yield from (f"warning: {warning}" for warning in self.warnings)
        if self.comparison:
            yield from self.comparison.lines()


class Difference(Struct, frozen=True, kw_only=True):
    value: float
    interval: Interval | None


class Comparison(Struct, frozen=True, kw_only=True):
    """This folder's figures less another's, on the same cases and the same bootstrap samples."""

    differences: dict[Metric, Difference]
    more_hits: list[str]
    fewer_hits: list[str]
    warnings: list[str]
    other: Report

    @classmethod
    def of(cls, first: Evaluation, second: Evaluation, bootstraps: list[Bootstrap]) -> Self:
        spread = intervals(bootstraps[0].values - bootstraps[1].values)
        pairs = zip(first.scores.cases, second.scores.cases, strict=True)
        gains = {ours.name: ours.hits - theirs.hits for ours, theirs in pairs}
        return cls(
            differences={
                metric: Difference(value=ours - theirs, interval=spread.get(metric))
                for metric in Metric
                if (ours := first.scores[metric]) is not None and (theirs := second.scores[metric]) is not None
            },
            more_hits=[name for name, gain in gains.items() if gain > 0],
            fewer_hits=[name for name, gain in gains.items() if gain < 0],
            warnings=list(comparison_caveats(first, second)),
            other=Report.of(second, bootstraps[1]),
        )

    def lines(self) -> Iterator[str]:
        yield from self.other.lines()
        yield "The first less the second, with paired 95 % intervals"
        for metric, difference in self.differences.items():
            yield f"  {metric.label:<20} {_with_interval(difference.value, difference.interval, sign='+')}"
        found = "hits or touches" if self.other.candidate_touches_scribble else "hits"
        yield f"  The first has more {found} in {len(self.more_hits)} cases, and fewer in {len(self.fewer_hits)}."
        yield from (f"warning: {warning}" for warning in self.warnings)


def _with_interval(value: float, interval: Interval | None, *, sign: str = "") -> str:
    return f"{value:{sign}.3f}" + (f" ({interval.low:{sign}.3f} to {interval.high:{sign}.3f})" if interval else "")


def _basis(metric: Metric, counts: Counts) -> str:
    return {
        Metric.AUROC: f"  {counts.positive_cases} positive and {counts.cases - counts.positive_cases} negative cases",
        Metric.AP: f"  {counts.lesions} lesions, {counts.false_positives} false positives",
        Metric.SCORE: "",
        Metric.SENSITIVITY_AT_1FP: f"  {counts.hits_at_1fp} of {counts.lesions} lesions",
        Metric.MAX_SENSITIVITY: f"  {counts.hits} of {counts.lesions} lesions",
        Metric.FP_PER_PATIENT: f"  {counts.false_positives} in {counts.lesion_level_cases} cases",
        Metric.GLAND_DICE: f"  mean of {counts.gland_cases} cases",
    }[metric]


def _why_undefined(metric: Metric, scores: Scores) -> str:
    if metric is Metric.GLAND_DICE:
        return "undefined: no case has both a predicted and a true gland mask"
    if metric in (Metric.AUROC, Metric.SCORE) and scores.auroc is None:
        return f"undefined: every case is {'positive' if scores.cases[0].positive else 'negative'}"
    return "undefined: no case has a whole lesion mask with a lesion in it"
