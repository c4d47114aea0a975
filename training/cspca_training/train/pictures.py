"""Each fold's curves, and overlays on its own cases."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from cspca.imaging.geometry import Box
from cspca.imaging.resampling import resample_region
from cspca.imaging.scans import Scan
from cspca.pipeline.normalisation import grid_centre
from cspca_training.dataset import Dataset
from cspca_training.train.run import FoldFolder
from cspca_training.train.validation import Validated

MOST_OVERLAYS = 6


def draw_curves(folder: FoldFolder) -> None:
    rounds = folder.read_fit().rounds
    scores = {step: score for step, score in folder.read_choice().scores.items() if score is not None}
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for term in rounds[0].losses:
        axes.plot([done.step for done in rounds], [max(done.losses[term], 1e-6) for done in rounds], label=term)
    axes.set(title=f"Fold {folder.fold}", xlabel="step", ylabel="training loss", yscale="log")
    axes.legend()
    if scores:
        right = axes.twinx()
        right.plot(list(scores), list(scores.values()), "ko:")
        right.set(ylabel="validation PI-CAI score (dots)", ylim=(0, 1))
    figure.savefig(folder.path / "curves.png")


def draw_overlays(dataset: Dataset, folder: FoldFolder, validated: Sequence[Validated]) -> None:
    """One slice of each of a few cases, positives first, with the annotation and what the fold found."""
    shown = sorted(validated, key=lambda one: not one.case.positive)[:MOST_OVERLAYS]
    figure = Figure(figsize=(max(6, 2.2 * len(shown)), 5))
    figure.suptitle("Held-out cases. Green: annotation; red: candidates; blue: gland", fontsize=10)
    for column, (case, prediction) in zip(figure.subplots(2, len(shown), squeeze=False).T, shown, strict=True):
        exam, marked = dataset.exam(case), dataset.labels(case).lesion
        found = [resample_region(lesion.region, case.native, case.grid) for lesion in prediction.lesions]
        focus = next((one.centroid for one in (marked, *found, prediction.findings.gland) if one.voxels), None)
        box = Box.about(grid_centre(exam) if focus is None else focus, (1, 96, 96))
        outlines = [(prediction.findings.gland, "deepskyblue"), (marked, "lime"), *((one, "red") for one in found)]
        for axes, scan in zip(column, box.cut(exam.channels[: Scan.HBV.channel])[:, 0].astype(np.float32), strict=True):
            axes.imshow(scan, cmap="gray", vmax=np.percentile(scan, 99.5))
            axes.set_axis_off()
            for region, colour in outlines:
                if (mask := region.within(box)[0]).any():
                    axes.contour(mask, [0.5], colors=colour, linewidths=0.8)
        column[0].set_title(case.name + "\n(simulated)" * case.simulated, fontsize=8, parse_math=False)
    figure.savefig(folder.path / "overlays.png")
