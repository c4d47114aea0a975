"""Lining the diffusion scans up with the T2, for a patient who moved between them.

The shift is the translation at which the edges of T2 and ADC agree best around the middle of the T2, on which a
prostate scan is planned. Mutual information would do as well on most exams, but a coil's shading misleads it.
"""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import fft

from cspca.imaging.exam import Exam
from cspca.imaging.geometry import Floats, Geometry
from cspca.imaging.working import SPACING, working_grid
from cspca.pipeline.edges import PIXEL_MM, Edges, edge_field
from cspca.pipeline.grid import resampled_scan

STEPS_MM = np.array([SPACING[2], PIXEL_MM, PIXEL_MM])
"""Of the grid that is searched. Like the next two, it is (z, y, x)."""
REACH = np.array([4, 13, 13])
"""The most steps that are tried each way."""
FOCUS_MM = np.array([15.0, 22.0, 22.0])
"""The spread of the Gaussian that weights the T2's edges."""
WIDTH, MOST_SLICES = 80, 26

RIVAL_DISTANCE_MM, LEAST_LEAD = 8.0, 1.15
"""The best shift counts only if it beats every shift this far from it by this factor. True pairs lead by 1.25."""
CLEAR_SHIFT_MM, CLEAR_GAIN = 4.0, 1.3
"""It is applied if it is this long, or multiplies the agreement by this. Well-aligned exams reach 3.1 mm and 1.25."""


def aligned(exam: Exam) -> Exam:
    """The exam with its diffusion scans moved onto the T2, or the exam itself if there is no clear gain."""
    grid = _search_grid(Geometry.of(exam.t2w))
    t2w, adc = (edge_field(resampled_scan(image, grid)) for image in (exam.t2w, exam.adc))
    offset_mm = _clear_offset_mm(_agreement_by_offset(t2w, adc))
    if offset_mm is None:
        return exam
    shift = -grid.axes @ offset_mm[::-1]
    note = f"The diffusion scans were moved by {np.linalg.norm(shift):.0f} mm to line up with the T2."
    return replace(
        exam,
        adc=_moved(exam.adc, shift),
        hbv=None if exam.hbv is None else _moved(exam.hbv, shift),
        diffusion_shift_mm=tuple(shift.round(1).tolist()),
        notes=(*exam.notes, note),
    )


def _search_grid(t2w: Geometry) -> Geometry:
    whole = working_grid(t2w)
    size = (WIDTH, WIDTH, min(whole.size[2], MOST_SLICES))
    return Geometry.about(whole.centre, size=size, spacing=tuple(STEPS_MM[::-1].tolist()), axes=whole.axes)


def _agreement_by_offset(t2w: Edges, adc: Edges) -> Floats:
    """The weighted correlation of the edges for each offset of the ADC's anatomy, from -REACH to REACH."""
    middle = (np.array(t2w.shape) - 1) / 2
    z, y, x = (
        np.exp(-(((np.arange(length, dtype=np.float32) - centre) * scale) ** 2) / 2).astype(np.float32)
        for length, centre, scale in zip(t2w.shape, middle, STEPS_MM / FOCUS_MM, strict=True)
    )
    weight = z[:, None, None] * y[:, None] * x
    shape = (fft.next_fast_len(len(t2w) + 2 * REACH[0]), *t2w.shape[1:])  # in plane, the weight is nil at the edges
    products = fft.ifftn(fft.fftn(adc, shape) * fft.fftn(t2w * weight, shape).conj()).real
    energy = fft.irfftn(fft.rfftn(np.abs(adc) ** 2, shape) * fft.rfftn(weight, shape).conj(), shape)
    in_reach = np.ix_(*(np.arange(-steps, steps + 1) for steps in REACH))
    return products[in_reach] / np.sqrt(np.maximum(energy[in_reach], 1.0))


def _clear_offset_mm(agreement: Floats) -> Floats | None:
    """The offset (z, y, x) of the highest agreement, if it stands out and is worth correcting."""
    peak = np.array(np.unravel_index(agreement.argmax(), agreement.shape))
    if (np.abs(peak - REACH) == REACH).any():  # the true one may lie beyond
        return None
    distance_mm = np.linalg.norm((np.moveaxis(np.indices(agreement.shape), 0, -1) - peak) * STEPS_MM, axis=-1)
    if agreement.max() <= LEAST_LEAD * agreement[distance_mm > RIVAL_DISTANCE_MM].max():
        return None
    offset_mm = (_between_steps(agreement, peak) - REACH) * STEPS_MM
    is_clear = np.linalg.norm(offset_mm) >= CLEAR_SHIFT_MM or agreement.max() >= CLEAR_GAIN * agreement[*REACH]
    return offset_mm if is_clear else None


def _between_steps(values: Floats, peak: NDArray[np.intp]) -> Floats:
    """A peak's fractional index, from a parabola through it and its two neighbours along each axis."""
    steps = np.eye(3, dtype=int)
    before, after = values[*(peak - steps).T], values[*(peak + steps).T]
    return peak + (before - after) / (2 * (before - 2 * values[*peak] + after))


def _moved(image: sitk.Image, shift: Floats) -> sitk.Image:
    moved = sitk.Image(image)
    moved.SetOrigin((image.GetOrigin() + shift).tolist())
    return moved
