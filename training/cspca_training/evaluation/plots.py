"""FROC, precision-recall and ROC plots."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cspca_training.evaluation.bootstrap import BAND_RATES, Bootstrap
from cspca_training.evaluation.charts import literal, save_figure
from cspca_training.evaluation.folders import Evaluation
from cspca_training.evaluation.scores import Metric

LIMITS = (-0.02, 1.02)


def draw_curves(evaluations: Sequence[Evaluation], bootstraps: Sequence[Bootstrap], out: Path) -> None:
    """Write `froc.png`, `pr.png` and `roc.png`, with one curve a folder. All folders share their cases."""
    counts = evaluations[0].scores.counts
    lesions = f"{counts.lesions} lesions in {counts.lesion_level_cases} cases"
    cases = f"{counts.positive_cases} positive of {counts.cases} cases"
    froc = _axes(f"FROC: {lesions}", x="False positives per patient", y="Lesion sensitivity")
    precision = _axes(f"Precision-recall: {lesions}", x="Recall", y="Precision")
    roc = _axes(f"ROC: {cases}", x="1 - specificity", y="Sensitivity")
    widest = 1.05 * max(1.0, *(evaluation.scores.fp_per_patient or 0 for evaluation in evaluations))
    froc.set_xlim(-0.02 * widest, widest)
    froc.axvline(1, color="grey", linestyle=":")
    roc.plot([0, 1], [0, 1], color="grey", linestyle=":")
    for evaluation, bootstrap in zip(evaluations, bootstraps, strict=True):
        scores = evaluation.scores
        if curve := scores.overlaps.froc:
            label = _label(evaluation, Metric.SENSITIVITY_AT_1FP)
            froc.step([*curve.x, widest], [*curve.y, curve.y[-1]], where="post", label=label)
        if curve := scores.overlaps.precision_recall:
            precision.step(curve.x, curve.y, where="pre", label=_label(evaluation, Metric.AP))
        if curve := scores.roc:
            (line,) = roc.plot(curve.x, curve.y, label=_label(evaluation, Metric.AUROC))
            if (band := bootstrap.roc_band) is not None:
                roc.fill_between(BAND_RATES, band[0], band[1], color=line.get_color(), alpha=0.15, linewidth=0)
    for name, axes in {"froc": froc, "pr": precision, "roc": roc}.items():
        _finish(axes, _caveats(evaluations), out / f"{name}.png")


def _axes(title: str, *, x: str, y: str) -> Axes:
    figure = Figure(figsize=(5.6, 5))
    figure.subplots_adjust(left=0.12, right=0.97, bottom=0.11, top=0.87)
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y, xlim=LIMITS, ylim=LIMITS)
    axes.grid(alpha=0.3)
    return axes


def _label(evaluation: Evaluation, metric: Metric) -> str:
    folder = Path(*evaluation.outputs.folder.parts[-2:])
    return f"{metric.label} {evaluation.scores[metric]:.3f}: {literal(str(folder))}"


def _caveats(evaluations: Sequence[Evaluation]) -> str:
    cases = [(evaluation, case) for evaluation in evaluations for case in evaluation.scores.cases]
    caveats = {
        "Simulated data": any(evaluation.is_simulated(case) for evaluation, case in cases),
        "Scored on training patients": any(evaluation.trained_on(case) for evaluation, case in cases),
    }
    return ". ".join(caveat for caveat, holds in caveats.items() if holds)


def _finish(axes: Axes, caveats: str, path: Path) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize="small")
    else:
        axes.text(0.5, 0.5, "Undefined on these cases", ha="center", transform=axes.transAxes)
    figure = cast(Figure, axes.figure)
    figure.suptitle(caveats, color="firebrick")
    save_figure(figure, path)
