"""The paper's figures 1, 2, 3 and 9."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray

from cspca_training.evaluation.charts import literal, save_figure
from cspca_training.evaluation.metrics import Metric
from cspca_training.experiment.examples import Planes, read_examples
from cspca_training.experiment.names import METHODS, REFERENCE, row_label
from cspca_training.experiment.results import Cell, examples_path
from cspca_training.experiment.set_tables import MAIN_METRICS, Grid, SetTable, cell_of

COLOURS = dict(zip(METHODS, ("#8fb3d9", "#c4c4c4", "#f2b880", "#8fcf9f"), strict=True))
OTHER_COLOUR = "#c9a7dd"
TISSUE_COLOURS = ListedColormap([(0, 0, 0, 0), (0.1, 0.4, 1, 0.3), (1, 0, 0, 0.6)])


def draw_figures(set_tables: Sequence[SetTable], out: Path) -> None:
    """Write `figure-<number>.png`. Figure 2 needs an outside test set, and figure 3 the example slices."""
    figures = {
        1: _performance(set_tables, MAIN_METRICS, "Classification and detection"),
        2: _generalisation(set_tables),
        3: _examples(set_tables, out),
        9: _performance(set_tables, [Metric.GLAND_DICE], "Gland segmentation"),
    }
    for number, figure in figures.items():
        if figure:
            save_figure(figure, out / f"figure-{number}.png")


def _performance(set_tables: Sequence[SetTable], metrics: Sequence[Metric], title: str) -> Figure:
    figure, panels = _panels(set_tables, metrics, title)
    for set_table, line in zip(set_tables, panels, strict=True):
        rows = [row for row in set_table.main_rows if row != REFERENCE]
        for metric, axes in zip(metrics, line, strict=True):
            ours, paper = (
                {row: cell_of(grid, row, metric) for row in rows} for grid in (set_table.ours, set_table.paper)
            )
            _bars(axes, ours, paper)
            axes.set_ylim(0, 1.03)
            reference = cell_of(set_table.ours, REFERENCE, metric).mean
            if reference is not None:
                axes.axhline(reference, color="black", linestyle="--", linewidth=1, label="In-domain reference")
    return _with_legend(figure)


def _generalisation(set_tables: Sequence[SetTable]) -> Figure | None:
    home, outside = set_tables[0], [set_table for set_table in set_tables if set_table.outside]
    if home.outside or not outside:
        return None
    figure, panels = _panels(outside, MAIN_METRICS, f"Change in % from cross-validation on {home.title}")
    # As in the paper, partial CE is left out: ratios of figures near zero would dwarf the rest.
    rows = [row for row in home.main_rows if not row.endswith("partial-ce")]
    for set_table, line in zip(outside, panels, strict=True):
        for metric, axes in zip(MAIN_METRICS, line, strict=True):
            ours = {row: _change(set_table.ours, home.ours, row, metric) for row in rows}
            _bars(axes, ours, {row: _change(set_table.paper, home.paper, row, metric) for row in rows})
            axes.axhline(0, color="black", linewidth=0.8)
    return _with_legend(figure)


def _change(test: Grid, home: Grid, row: str, metric: Metric) -> Cell:
    cell, base = cell_of(test, row, metric), cell_of(home, row, metric).mean
    if not base:
        return Cell()
    mean, ensemble = (None if value is None else 100 * (value / base - 1) for value in (cell.mean, cell.ensemble))
    return Cell(mean=mean, ensemble=ensemble)


def _panels(
    set_tables: Sequence[SetTable], metrics: Sequence[Metric], title: str
) -> tuple[Figure, Sequence[Sequence[Axes]]]:
    """A figure, and for each data set a panel for each metric."""
    figure = Figure(figsize=(2.5 + 4 * len(metrics), 0.8 + 3.6 * len(set_tables)), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(len(set_tables), len(metrics), squeeze=False)
    for set_table, line in zip(set_tables, panels, strict=True):
        line[0].set_ylabel(set_table.title)
        for metric, axes in zip(metrics, line, strict=True):
            axes.set_title(metric.label, fontsize="medium")
            axes.grid(axis="y", alpha=0.3)
            axes.set_axisbelow(True)
    return figure, panels.tolist()


def _bars(axes: Axes, ours: Mapping[str, Cell], paper: Mapping[str, Cell]) -> None:
    places = np.arange(len(ours))
    (means, spreads, ensembles), (paper_means, _, paper_ensembles) = map(_columns, (ours, paper))
    axes.bar(places, means, color=[COLOURS.get(row.split("-", 2)[-1], OTHER_COLOUR) for row in ours])
    marks = {
        "Mean over folds": (-0.2, means, "o", "black"),
        "Ensemble": (-0.2, ensembles, "D", "tab:blue"),
        "Paper: mean": (0.2, paper_means, "x", "firebrick"),
        "Paper: ensemble": (0.2, paper_ensembles, "+", "firebrick"),
    }
    axes.errorbar(places - 0.2, means, yerr=spreads, linestyle="none", color="black", linewidth=1, capsize=2)
    for label, (offset, values, marker, colour) in marks.items():
        if np.isfinite(values).any():
            axes.plot(places + offset, values, marker, color=colour, markersize=5, label=label)
    axes.set_xticks(places, [literal(row_label(row)) for row in ours], rotation=35, ha="right", fontsize="small")


def _columns(cells: Mapping[str, Cell]) -> NDArray[np.float64]:
    """(3, rows): means, standard deviations and ensembles, which are NaN where there is none."""
    return np.array([[cell.mean, cell.sd, cell.ensemble] for cell in cells.values()], dtype=float).reshape(-1, 3).T


def _with_legend(figure: Figure) -> Figure:
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=5, fontsize="small")
    return figure


def _examples(set_tables: Sequence[SetTable], out: Path) -> Figure | None:
    lines: dict[str, dict[str, Planes]] = {}
    for set_table in set_tables:
        for row in set_table.main_rows:
            for case, planes in read_examples(examples_path(out, row, set_table.name)).items():
                lines.setdefault(f"{set_table.title}\n{case}", {})[row] = planes
    if not lines:
        return None
    rows = list(dict.fromkeys(row for by_row in lines.values() for row in by_row))
    titles = ["T2", "ADC", "Annotation", "Scribbles", *map(row_label, rows)]
    figure = Figure(figsize=(0.6 + 1.5 * len(titles), 0.7 + 1.5 * len(lines)), layout="constrained")
    figure.suptitle("Predictions of each model's first fold: gland in blue, lesions in red")
    panels = figure.subplots(len(lines), len(titles), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for axes, title in zip(panels[0], titles, strict=True):
        axes.set_title(literal(title), fontsize="small")
    for line, (name, by_row) in zip(panels, lines.items(), strict=True):
        line[0].set_ylabel(literal(name), fontsize="x-small")
        t2w, adc, annotation, scribbles, _ = next(iter(by_row.values()))
        _show(line[0], t2w)
        _show(line[1], adc)
        _show(line[2], t2w, annotation)
        _show(line[3], t2w, scribbles)
        for row, planes in by_row.items():
            _show(line[4 + rows.index(row)], t2w, planes[-1])
    return figure


def _show(axes: Axes, scan: Planes, tissues: Planes | None = None) -> None:
    axes.imshow(scan, cmap="gray", vmin=0, vmax=255)
    if tissues is not None:
        axes.imshow(tissues, cmap=TISSUE_COLOURS, vmin=0, vmax=2, interpolation="nearest")
