"""The paper's appendices A and B for one data set: lesion sizes and scan intensities."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cspca.system.storage import whole_file
from cspca_training.preparation.record import CaseRecord

PLOT_NAME = "summary.png"
PAPER_BOUNDS_3D, PAPER_BOUNDS_2D = (30, 4000), (5, 500)


def plot_measures(records: Sequence[CaseRecord], path: Path) -> None:
    measures = [record.measures for record in records]
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    simulated = sum(record.case.simulated for record in records)
    figure.suptitle(f"{len(records)} cases" + (f", {simulated} of them simulated" if simulated else ""))
    volumes, slices, t2w, adc = figure.subplots(2, 2).flat
    _sizes(volumes, [size for case in measures for size in case.lesion_sizes], "lesions", PAPER_BOUNDS_3D)
    _sizes(slices, [size for case in measures for size in case.slice_sizes], "slices with a lesion", PAPER_BOUNDS_2D)
    _intensities(t2w, [value for case in measures for value in case.t2w], "T2, in each scan's own units")
    _intensities(adc, [value for case in measures for value in case.adc], "ADC, 10⁻⁶ mm²/s")
    with whole_file(path) as partial:
        figure.savefig(partial, dpi=100)


def _sizes(axes: Axes, sizes: list[int], counted: str, bounds: tuple[int, int]) -> None:
    if not sizes:
        axes.set_axis_off()
        axes.text(0.5, 0.5, f"No full masks, so no sizes of {counted}", ha="center")
        return
    within = sum(bounds[0] <= size <= bounds[1] for size in sizes)
    axes.set_title(f"{within} of {len(sizes)} {counted} lie within the paper's bounds (red)", fontsize="medium")
    axes.hist(sizes, bins=np.geomspace(1, 1.1 * max(*sizes, bounds[1]), 40).tolist())
    axes.set(xscale="log", xlabel="Voxels of 1 x 1 x 3 mm", ylabel=counted.capitalize())
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    for bound in bounds:
        axes.axvline(bound, color="tab:red")
    cumulative = axes.twinx()
    cumulative.ecdf(sizes, color="tab:orange")
    cumulative.set(ylabel="Cumulative share (orange)", ylim=(0, 1.02))


def _intensities(axes: Axes, values: list[float], label: str) -> None:
    axes.hist(values, bins=50, range=(0, float(np.percentile(values, 99.5)) or 1), density=True)
    axes.set(xlabel=label, ylabel="Share of voxels in the paper's crop", yticks=[])
