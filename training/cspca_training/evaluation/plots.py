"""FROC, precision-recall, ROC and calibration plots, each with one curve for each named set of metrics."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cspca.writers.report.wording import counted
from cspca_training.evaluation.bootstrap import BAND_RATES, FEWEST_CASES, Bootstrap
from cspca_training.evaluation.charts import literal, save_figure
from cspca_training.evaluation.lesion_metrics import LesionMetrics
from cspca_training.evaluation.metrics import Metrics
from cspca_training.evaluation.operating_points import wilson_interval

Named = Mapping[str, Metrics]

LIMITS = (-0.02, 1.02)
MOST_CALIBRATION_GROUPS = 10
GUIDE: dict[str, Any] = {"color": "grey", "linestyle": ":"}


def draw_froc(models: Named, path: Path, *, caveat: str = "") -> None:
    """Write the FROC curves of models that were scored on the same cases."""
    save_figure(froc_plot(models, caveat=caveat), path)


def froc_plot(models: Named, *, caveat: str = "") -> Figure:
    """Sensitivity against false positives: for scribbles where most cases have those, and otherwise for masks."""
    noun, curves = _lesion_level(models)
    axes = _axes(f"FROC: {_lesion_count(noun, curves)}", x="False positives per patient", y=f"Share of {noun}s found")
    rates = [lesions.froc.x[-1] for lesions in curves.values() if lesions.froc]
    widest = 1.05 * max([1.0, *rates])
    axes.set_xlim(-0.02 * widest, widest)
    axes.axvline(1, **GUIDE)
    for name, lesions in curves.items():
        if lesions.froc:
            x, y = lesions.froc.x, lesions.froc.y
            label = f"{literal(name)}: {lesions.hits_at_1fp} of {lesions.lesions} at 1 false positive"
            axes.step([*x, widest], [*y, y[-1]], where="post", label=label)
    return _finished(axes, caveat)


def precision_recall_plot(models: Named, *, caveat: str = "") -> Figure:
    noun, curves = _lesion_level(models)
    axes = _axes(f"Precision-recall: {_lesion_count(noun, curves)}", x="Recall", y="Precision")
    for name, lesions in curves.items():
        curve = lesions.precision_recall
        if curve:
            axes.step(curve.x, curve.y, where="pre", label=f"{literal(name)}: AP {lesions.ap:.3f}")
    return _finished(axes, caveat)


def roc_plot(predictors: Named, bootstraps: Mapping[str, Bootstrap], *, caveat: str = "") -> Figure:
    """ROC curves, with a 95 % band for those that have a bootstrap. A curve on fewer cases than the first says so."""
    counts = next(iter(predictors.values())).counts
    title = f"ROC: {counts.positive_cases} positive of {counted(counts.cases, 'case')}"
    axes = _axes(title, x="1 - specificity", y="Sensitivity")
    axes.plot([0, 1], [0, 1], **GUIDE)
    for name, metrics in predictors.items():
        if metrics.roc is None:
            continue
        fewer = f" in {len(metrics.cases)} cases" if len(metrics.cases) != counts.cases else ""
        (line,) = axes.plot(metrics.roc.x, metrics.roc.y, label=f"{literal(name)}: AUROC {metrics.auroc:.3f}{fewer}")
        band = bootstraps[name].roc_band if name in bootstraps else None
        if band is not None:
            axes.fill_between(BAND_RATES, band[0], band[1], color=line.get_color(), alpha=0.15, linewidth=0)
    return _finished(axes, caveat)


def calibration_plot(models: Named, *, caveat: str = "") -> Figure:
    """The share of cases with csPCa against their mean likelihood, in groups of neighbouring likelihoods."""
    axes = _axes("Calibration, with 95 % intervals", x="Mean likelihood of a group", y="Share of it with csPCa")
    axes.plot([0, 1], [0, 1], **GUIDE)
    for name, metrics in models.items():
        groups = calibration_groups(metrics)
        if len(groups) < 2:
            continue
        means = [np.mean([case.likelihood for case in group.cases]) for group in groups]
        positives = [(group.counts.positive_cases, len(group.cases)) for group in groups]
        label = f"{literal(name)}: {len(metrics.cases)} cases in {len(groups)} groups"
        (line,) = axes.plot(means, [count / total for count, total in positives], "o-", label=label)
        for mean, (count, total) in zip(means, positives, strict=True):
            interval = wilson_interval(count, total)
            if interval:
                axes.vlines(mean, interval.low, interval.high, color=line.get_color(), alpha=0.5)
    return _finished(axes, caveat)


def calibration_groups(metrics: Metrics) -> list[Metrics]:
    """The cases in groups of about equal size, by rising likelihood. Equal likelihoods stay in one group."""
    likelihoods = np.array([case.likelihood for case in metrics.cases])
    count = min(MOST_CALIBRATION_GROUPS, len(likelihoods) // (2 * FEWEST_CASES))
    edges = np.quantile(likelihoods, np.linspace(0, 1, count + 1)[1:-1])
    places = np.searchsorted(edges, likelihoods)
    return [
        Metrics([metrics.cases[index] for index in np.flatnonzero(places == place).tolist()])
        for place in np.unique(places)
    ]


def _lesion_level(models: Named) -> tuple[str, dict[str, LesionMetrics]]:
    if next(iter(models.values())).is_mostly_scribbled:
        return "scribble", {name: metrics.touches for name, metrics in models.items()}
    return "lesion", {name: metrics.overlaps for name, metrics in models.items()}


def _lesion_count(noun: str, curves: Mapping[str, LesionMetrics]) -> str:
    lesions = next(iter(curves.values()))
    return f"{counted(lesions.lesions, noun)} in {counted(len(lesions.by_case), 'case')}"


def _axes(title: str, *, x: str, y: str) -> Axes:
    figure = Figure(figsize=(5.6, 5))
    figure.subplots_adjust(left=0.12, right=0.97, bottom=0.11, top=0.87)
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y, xlim=LIMITS, ylim=LIMITS)
    axes.grid(alpha=0.3)
    return axes


def _finished(axes: Axes, caveat: str) -> Figure:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize="small")
    else:
        axes.text(0.5, 0.6, "Too few cases of each kind", ha="center", transform=axes.transAxes)
    figure = cast(Figure, axes.figure)
    figure.suptitle(caveat, color="firebrick")
    return figure
