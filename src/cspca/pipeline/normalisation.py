"""What a network sees of an exam: a crop, normalised. Training and inference both look through here."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cspca.imaging.geometry import Box, Floats
from cspca.imaging.scans import Scan
from cspca.imaging.working import WorkingExam, shape_of
from cspca.model.view import Framing, View

CENTRAL_CROP_MM = (96.0, 96.0, 60.0)
"""The paper's crop, as (x, y, z)."""


def grid_centre(exam: WorkingExam) -> Floats:
    return (np.array(exam.grid.shape) - 1) / 2


def central_box(exam: WorkingExam) -> Box:
    return Box.about(grid_centre(exam), shape_of(CENTRAL_CROP_MM, exam.grid.spacing))


def normalised(exam: WorkingExam, view: View, box: Box, *, centre: ArrayLike) -> NDArray[np.float32]:
    """The scans in `box`, as (scans, z, y, x). Gland framing takes its scale from around `centre`."""
    crop = box.cut(exam.channels[: view.scans]).astype(np.float32)
    if view.framing is Framing.CENTRAL:
        crop -= crop.min(axis=(1, 2, 3), keepdims=True)
        return crop / np.maximum(crop.max(axis=(1, 2, 3), keepdims=True), 1e-6)
    settings = view.normalisation
    reference = Box.about(centre, shape_of(settings.reference_mm, exam.grid.spacing)).cut(exam.channels)
    for scan, voxels, around, ceiling in zip(Scan, crop, reference, settings.ceilings, strict=True):
        unit = settings.adc_unit if scan is Scan.ADC else _bright_level(around, settings.percentile)
        np.minimum(voxels / unit, ceiling, out=voxels)
    return crop


def network_input(exam: WorkingExam, view: View, box: Box, *, centre: ArrayLike) -> NDArray[np.float32]:
    """A batch for the network: (z, channels, y, x) in 2D, or (1, channels, z, y, x) in 3D."""
    scans = normalised(exam, view, box.grown((view.neighbours, 0, 0)), centre=centre)
    channels = np.concatenate([scans[:, first : first + box.shape[0]] for first in range(1 + 2 * view.neighbours)])
    return channels[None] if view.dimensions == 3 else channels.swapaxes(0, 1)


def _bright_level(voxels: NDArray[np.float16], percentile: float) -> float:
    values = voxels.astype(np.float32)
    in_view = values[values > 0]
    return float(np.percentile(in_view, percentile)) if in_view.size else np.inf
