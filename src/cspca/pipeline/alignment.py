"""Lining the diffusion scans up with the T2, for a patient who moved between them.

The shift is the translation that gives T2 and ADC the most mutual information in a block around the gland.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from cspca.imaging.exam import Exam
from cspca.imaging.geometry import Box, Floats
from cspca.imaging.scans import Scan
from cspca.imaging.working import SPACING, WorkingExam, shape_of
from cspca.pipeline.grid import to_working_grid
from cspca.pipeline.normalisation import grid_centre

Offset = tuple[int, ...]
"""In voxels of the working grid, as (z, y, x)."""

BINS = 16
BLOCK_MM = (72.0, 72.0, 39.0)
REACH = (3, 24, 24)
"""The largest offset that is tried."""
COARSE_STEP = 4
LEAST_SHIFT_MM = 4.0
LEAST_GAIN = 1.2
"""A shift is applied only if it multiplies the mutual information by this."""


@dataclass(frozen=True, eq=False)
class Agreement:
    """T2 and ADC in a block, as quantile bins. The ADC's block is larger by `REACH`."""

    t2w: NDArray[np.uint8]
    adc: NDArray[np.uint8]

    @classmethod
    def about(cls, centre: Floats, exam: WorkingExam) -> Self:
        block = Box.about(centre, shape_of(BLOCK_MM, exam.grid.spacing))
        t2w, adc = block.cut(exam.channels[Scan.T2W.channel]), block.grown(REACH).cut(exam.channels[Scan.ADC.channel])
        return cls(_quantile_bins(t2w), _quantile_bins(adc))

    def at(self, offset: Offset, *, stride: int = 2) -> float:
        """The mutual information in nats, with the ADC read at an offset, over every `stride`th pixel."""
        moved = self.adc[Box(tuple(np.add(REACH, offset).tolist()), self.t2w.shape).slices]
        pairs = self.t2w[:, ::stride, ::stride] * BINS + moved[:, ::stride, ::stride]
        joint = np.bincount(pairs.ravel(), minlength=BINS**2).reshape(BINS, BINS) / pairs.size
        return _entropy(joint.sum(axis=0)) + _entropy(joint.sum(axis=1)) - _entropy(joint)

    def best_offset(self) -> Offset:
        """A coarse search of every offset in reach, and then a climb from the best."""
        in_plane = range(-REACH[1], REACH[1] + 1, COARSE_STEP)
        coarse = product(range(-REACH[0], REACH[0] + 1), in_plane, in_plane)
        best: Offset = max(coarse, key=lambda offset: self.at(offset, stride=COARSE_STEP))
        while True:
            steps = np.clip(np.add(best, list(product((0, -1, 1), repeat=3))), np.negative(REACH), REACH)
            better = max(map(tuple, steps.tolist()), key=self.at)
            if better == best:
                return best
            best = better


def aligned(exam: Exam) -> Exam:
    """The exam with its diffusion scans moved onto the T2, or the exam itself if there is no clear gain."""
    working = to_working_grid(replace(exam, hbv=None), SPACING)
    agreement = Agreement.about(grid_centre(working), working)
    offset = agreement.best_offset()
    if agreement.at(offset) <= LEAST_GAIN * agreement.at((0, 0, 0)):
        return exam
    shift = working.grid.to_patient((0, 0, 0)) - working.grid.to_patient(offset)
    if np.linalg.norm(shift) < LEAST_SHIFT_MM:
        return exam
    note = f"The diffusion scans were moved by {np.linalg.norm(shift):.0f} mm to line up with the T2."
    return replace(
        exam,
        adc=_moved(exam.adc, shift),
        hbv=None if exam.hbv is None else _moved(exam.hbv, shift),
        diffusion_shift_mm=tuple(shift.round(1).tolist()),
        notes=(*exam.notes, note),
    )


def _moved(image: sitk.Image, shift: Floats) -> sitk.Image:
    moved = sitk.Image(image)
    moved.SetOrigin((image.GetOrigin() + shift).tolist())
    return moved


def _quantile_bins(voxels: NDArray[np.float16]) -> NDArray[np.uint8]:
    values = voxels.astype(np.float32)
    edges = np.quantile(values[:, ::2, ::2], np.arange(1, BINS) / BINS)
    return np.searchsorted(edges, values).astype(np.uint8)


def _entropy(shares: Floats) -> float:
    present = shares[shares > 0]
    return float(-present @ np.log(present))
