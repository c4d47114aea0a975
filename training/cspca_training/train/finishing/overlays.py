"""A picture of a few of a fold's held-out cases, with what it found in them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cspca.imaging.geometry import Box
from cspca.imaging.scans import Scan
from cspca.imaging.working import shape_of
from cspca.pipeline.normalisation import grid_centre
from cspca_training.dataset import Dataset
from cspca_training.train.finishing.validation import CaseFindings
from cspca_training.train.run import FoldFolder

MOST_CASES = 6
WIDTH_MM = 96.0
WHITE_PERCENTILE = 99.5
SHOWN_SCANS = (Scan.T2W, Scan.ADC)


def draw_overlays(dataset: Dataset, folder: FoldFolder, found: Sequence[CaseFindings]) -> None:
    """Write overlays.png, with one slice of each case, positives first."""
    shown = sorted(found, key=lambda one: not one.case.positive)[:MOST_CASES]
    figure = Figure(figsize=(max(6, 2.2 * len(shown)), 5))
    figure.suptitle("Held-out cases. Green: annotation; red: candidates; blue: gland", fontsize=10)
    columns = figure.subplots(len(SHOWN_SCANS), len(shown), squeeze=False).T
    for column, one in zip(columns, shown, strict=True):
        _draw_case(column, dataset, one)
    figure.savefig(folder.path / "overlays.png")


def _draw_case(column: Sequence[Axes], dataset: Dataset, found: CaseFindings) -> None:
    case, gland = found.case, found.findings.gland
    exam, marked = dataset.exam(case), dataset.labels(case).lesion
    candidates = [candidate.region for candidate in found.findings.candidates]
    focus = next((one.centroid for one in (marked, *candidates, gland) if one.voxels), grid_centre(exam))
    box = Box.about(focus, shape_of((WIDTH_MM, WIDTH_MM, 0), case.grid.spacing))
    outlines = [(gland, "deepskyblue"), (marked, "lime"), *((one, "red") for one in candidates)]
    for axes, scan in zip(column, SHOWN_SCANS, strict=True):
        pixels = box.cut(exam.channels[scan.channel])[0].astype(np.float32)
        axes.imshow(pixels, cmap="gray", vmax=np.percentile(pixels, WHITE_PERCENTILE))
        axes.set_axis_off()
        for region, colour in outlines:
            mask = region.within(box)[0]
            if mask.any():
                axes.contour(mask, [0.5], colors=colour, linewidths=0.8)
    column[0].set_title(case.name + "\n(simulated)" * case.simulated, fontsize=8, parse_math=False)
