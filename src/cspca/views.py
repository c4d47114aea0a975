"""What a network sees of an exam: a crop, normalised. Training and inference both look through here."""

from enum import StrEnum
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from cspca.geometry import Box, Floats
from cspca.working import Channel, WorkingExam

PAPER_SHAPE = (20, 96, 96)
REFERENCE_SHAPE = (13, 80, 80)
"""The neighbourhood of the gland that sets the scale of the T2 and high-b scans."""
CEILINGS = (3.0, 3.5, 5.0)
"""The largest normalised value of each channel."""


class Framing(StrEnum):
    CENTRAL = "central"
    """The paper's: T2 and ADC in the central 96 x 96 x 20 voxels, each scaled from 0 to 1."""
    GLAND = "gland"
    """All three scans around the gland: ADC in 10⁻³ mm²/s, the others over their 90th percentile there."""


class View(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How an exam is shown to a network.

    Attributes:
        dimensions: 2 for a network of slices, 3 for one of volumes.
    """

    framing: Framing = Framing.CENTRAL
    dimensions: Literal[2, 3] = 2

    def __post_init__(self) -> None:
        if self.dimensions == 3 and self.framing is Framing.GLAND:
            raise ValueError("a 3D network needs central framing")

    @property
    def scans(self) -> int:
        return len(Channel) if self.framing is Framing.GLAND else 2


def grid_centre(exam: WorkingExam) -> Floats:
    return (np.array(exam.grid.shape) - 1) / 2


def central_box(exam: WorkingExam) -> Box:
    return Box.about(grid_centre(exam), PAPER_SHAPE)


def normalised(exam: WorkingExam, view: View, box: Box, *, centre: ArrayLike) -> NDArray[np.float32]:
    """The scans in `box`, as (scans, z, y, x). Gland framing takes its scale from around `centre`."""
    crop = box.cut(exam.channels[: view.scans]).astype(np.float32)
    if view.framing is Framing.CENTRAL:
        crop -= crop.min(axis=(1, 2, 3), keepdims=True)
        return crop / np.maximum(crop.max(axis=(1, 2, 3), keepdims=True), 1e-6)
    reference = Box.about(centre, REFERENCE_SHAPE).cut(exam.channels)
    for channel in Channel:
        unit = 1000 if channel is Channel.ADC else _bright_level(reference[channel].astype(np.float32))
        np.minimum(crop[channel] / unit, CEILINGS[channel], out=crop[channel])
    return crop


def network_input(exam: WorkingExam, view: View, box: Box, *, centre: ArrayLike) -> NDArray[np.float32]:
    """A batch for the network: (z, scans, y, x) in 2D, or (1, scans, z, y, x) in 3D."""
    scans = normalised(exam, view, box, centre=centre)
    return scans[None] if view.dimensions == 3 else scans.swapaxes(0, 1)


def _bright_level(voxels: NDArray[np.float32]) -> float:
    in_view = voxels[voxels > 0]
    return float(np.percentile(in_view, 90)) if in_view.size else np.inf
