"""A few exams with their marks, as training will see them, so that a slip shows."""

from itertools import chain, zip_longest
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cspca.imaging.geometry import Box, Region, union
from cspca.imaging.scans import Scan
from cspca.imaging.working import FINE_SPACING, shape_of
from cspca.system.storage import whole_file
from cspca_training.dataset import Annotation, Case, Dataset

PICTURE_NAME = "marks.png"
MOST_EXAMS = 6
VIEW_MM = (96.0, 96.0, 3.0)
PANEL_INCHES = 2.2
WINDOW_PERCENTILES = (0.5, 99.8)
KINDS = (Annotation.SCRIBBLES, Annotation.MODEL_SCRIBBLES, Annotation.MASK, Annotation.NEGATIVE)
COLOURS = {"gland": "deepskyblue", "benign": "lime", "lesion": "red", "scribbles": "yellow"}
"""By field of `Labels`."""


def draw_examples(dataset: Dataset, path: Path) -> None:
    """Draw exams of each kind of annotation in turn, one a column, on the slice with the most lesion marks."""
    by_kind = [[case for case in dataset.cases if case.annotation is kind] for kind in KINDS]
    cases = list(filter(None, chain.from_iterable(zip_longest(*by_kind)))) or list(dataset.cases)
    cases = cases[:MOST_EXAMS]
    figure = Figure(figsize=(PANEL_INCHES * max(len(cases), 2), PANEL_INCHES * (len(Scan) + 0.5)))
    spacing = {"left": 0, "right": 1, "top": 0.93, "bottom": 0.05, "wspace": 0.02, "hspace": 0.02}
    panels = figure.subplots(len(Scan), len(cases), squeeze=False, gridspec_kw=spacing)
    for case, column in zip(cases, panels.T, strict=True):
        _draw_case(dataset, case.at(FINE_SPACING) if case.fine_scales else case, list(column))
    keys = [Line2D([], [], color=colour, label=name) for name, colour in COLOURS.items()]
    figure.legend(handles=keys, loc="lower center", ncols=len(keys), frameon=False)
    with whole_file(path) as partial:
        figure.savefig(partial, dpi=100)


def _draw_case(dataset: Dataset, case: Case, panels: list[Axes]) -> None:
    exam, labels = dataset.exam(case), dataset.labels(case)
    marked = next((region for region in (labels.lesion, labels.benign, labels.gland) if region.voxels), None)
    centre = np.array(case.grid.shape) / 2
    if marked:
        everything = union([labels.gland, marked]).box
        centre = np.add(everything.start, everything.stop) / 2
        centre[0] = marked.widest_slice
    view = Box.about(centre, (1, *shape_of(VIEW_MM, case.grid.spacing)[1:]))
    for scan, axes in zip(Scan, panels, strict=True):
        pixels = view.cut(exam.channels[scan.channel])[0].astype(np.float32)
        darkest, brightest = np.percentile(pixels, WINDOW_PERCENTILES)
        axes.imshow(pixels, cmap="gray", vmin=darkest, vmax=brightest)
        axes.set_axis_off()
        axes.text(0.02, 0.98, scan.noun, color="white", fontsize="x-small", va="top", transform=axes.transAxes)
        for name, colour in COLOURS.items():
            _outline(axes, getattr(labels, name), view, colour)
    simulated = ", simulated" if case.simulated else ""
    panels[0].set_title(f"{case.name}\n{case.annotation}{simulated}", fontsize="small", parse_math=False)


def _outline(axes: Axes, region: Region, view: Box, colour: str) -> None:
    mask = region.within(view)[0]
    if mask.any():
        axes.contour(mask, levels=[0.5], colors=colour, linewidths=0.8)
