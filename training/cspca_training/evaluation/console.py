"""A report in words. The page shows the same cells and sentences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from cspca.writers.report.wording import counted
from cspca_training.evaluation.metrics import Metric
from cspca_training.evaluation.operating_points import OperatingPoint, Predictor
from cspca_training.evaluation.wording import MOST_NAMES, with_interval

if TYPE_CHECKING:
    from cspca_training.evaluation.report import Report

RATE_HEADINGS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "share_of_biopsies_avoided": "Biopsies avoided",
    "share_of_cancers_missed": "Cancers missed",
}


def report_lines(report: Report) -> Iterator[str]:
    yield from _metric_lines(report)
    if report.operating_points:
        yield "If only the exams that meet a rule went to biopsy (95 % intervals in brackets):"
        yield from operating_point_lines(report.operating_points)
        yield from (f"  {note}" for note in operating_point_notes(report.operating_points))
    yield from (f"warning: {warning}" for warning in report.warnings)
    if report.unmatched_rows:  # these IDs stay out of the warnings, which the page shows
        rows = (f"{key} (line {line})" for line, key in islice(report.unmatched_rows.items(), MOST_NAMES))
        yield f"IDs in the rows with no exam: {', '.join(rows)}."
    comparison = report.comparison
    if comparison:
        yield from _metric_lines(comparison.other)
        yield from (f"warning: {warning}" for warning in comparison.other.warnings if warning not in report.warnings)
        yield from comparison.lines(first=report.predictions, second=comparison.other.predictions)
        yield from (f"warning: {warning}" for warning in comparison.warnings)


def metric_rows(report: Report) -> list[tuple[str, str, str]]:
    """Each figure's name, its value with its interval, and its counts. The clinical predictors follow the model."""
    rows = [
        (metric.label, with_interval(getattr(report, metric), report.intervals.get(metric)), counts)
        for metric, counts in report.basis.items()
    ]
    expected = [Metric.AUROC, Metric.AP] if report.counts.lesion_level_cases else [Metric.AUROC]
    rows += [(metric.label, "undefined", _reason(report, metric)) for metric in expected if metric in report.undefined]
    for predictor, other in report.comparators.items():
        cases = f"{other.positive_cases} positive and {other.cases - other.positive_cases} negative cases"
        gain = with_interval(other.difference, other.difference_interval, sign="+")
        rows.append((f"AUROC of {predictor.label}", with_interval(other.auroc, other.interval), cases))
        rows.append((f"Model minus {predictor.label}", gain, f"on those cases the model has {other.model_auroc:.3f}"))
    return rows


def operating_point_lines(points: Sequence[OperatingPoint]) -> Iterator[str]:
    rows = [["Rule", *RATE_HEADINGS.values()]]
    for point in points:
        cells = [rate_cell(point, rate) for rate in RATE_HEADINGS]
        rows.append([rule_of(point), *(share for share, _ in cells)])
        rows.append(["", *(counts for _, counts in cells)])
    return aligned(rows)


def rule_of(point: OperatingPoint) -> str:
    return point.rule + (" *" if point.aimed_sensitivity else "")


def rate_cell(point: OperatingPoint, rate: str) -> tuple[str, str]:
    """A rate with its interval, and its counts."""
    count, total = point.rates[rate]
    if not total:
        return "-", "0 of 0"
    interval = point.intervals.get(rate)
    spread = f" ({100 * interval.low:.0f}-{100 * interval.high:.0f})" if interval else ""
    return f"{100 * count / total:.0f} %{spread}", f"{count} of {total}"


def operating_point_notes(points: Sequence[OperatingPoint]) -> Iterator[str]:
    if any(point.predictor is Predictor.TOP_SCORE for point in points):
        yield "The first rule is the model's own: the exam has a suspicious lesion."
    if any(point.aimed_sensitivity for point in points):
        yield "* Chosen on these cases, which flatters it. For a threshold to use, run cspca calibrate."


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """A table as indented lines."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield ("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))).rstrip()


def _metric_lines(report: Report) -> Iterator[str]:
    cases = f"{counted(report.counts.cases, 'case')} of {counted(report.counts.patients, 'patient')}"
    yield f"{report.predictions}: {cases}" + (" (95 % intervals in brackets)" if report.intervals else "")
    yield from aligned(metric_rows(report))


def _reason(report: Report, metric: Metric) -> str:
    return report.undefined[metric].removeprefix("undefined: ")
