"""Lining the diffusion scans up with the T2, for a patient who moved between them.

The shift is the translation at which the edges of T2 and ADC agree best around the gland. Mutual information
would do as well on most exams, but a coil's shading misleads it.
"""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import fft, ndimage

from cspca.imaging.exam import Exam
from cspca.imaging.geometry import Floats, Geometry
from cspca.imaging.working import SPACING, slice_axis, working_grid
from cspca.pipeline.edges import PIXEL_MM, Edges, edge_field
from cspca.pipeline.grid import resampled_scan

Voxels = NDArray[np.float32]

STEPS_MM = np.array([SPACING[2], PIXEL_MM, PIXEL_MM])
"""Of the grid that is searched. Like the next two, it is (z, y, x)."""
REACH = np.array([4, 13, 13])
"""The most steps that are tried each way."""
FOCUS_MM = np.array([15.0, 22.0, 22.0])
"""The spread of the Gaussian that weights the T2's edges."""
WIDTH, MOST_SLICES = 80, 26
GLAND_MM, USUAL_OFFSET_MM = np.array([27, 34, 42]), np.array([30.0, 55.0, 55.0])
"""A small gland's extent, and how far from the middle of the scan one may well lie."""
GLAND_ADC = (900.0, 2100.0)

SAME_SLICE_BONUS = 1.1
"""Neighbouring slices often agree about equally well, and then the scanner's own pairing of them stands."""
MOST_FRACTION, SAME_STEP = 0.45, 1e-4
RIVAL_DISTANCE_MM, LEAST_LEAD = 8.0, 1.15
"""The best shift counts only if it beats every shift this far from it by this factor. True pairs lead by 1.25."""
CLEAR_SHIFT_MM, CLEAR_GAIN = 4.0, 1.4
"""It is applied if it is this long, or multiplies the agreement by this. Well-aligned exams reach 3.1 mm and 1.3."""


def aligned(exam: Exam) -> Exam:
    """The exam with its diffusion scans moved onto the T2, or the exam itself if there is no clear gain."""
    grid = _search_grid(Geometry.of(exam.t2w))
    t2w, adc = (resampled_scan(image, grid) for image in (exam.t2w, exam.adc))
    offset_mm = _offset_around_gland_mm(t2w, adc * exam.adc_factor)
    if offset_mm is None:
        return exam
    shift = _onto_slices(-grid.axes @ offset_mm[::-1], Geometry.of(exam.adc), Geometry.of(exam.t2w))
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


def _offset_around_gland_mm(t2w: Voxels, adc: Voxels) -> Floats | None:
    """How far the ADC's anatomy lies from the T2's, if clearly. A first estimate finds the gland for a second."""
    edges = edge_field(t2w), edge_field(adc)

    def estimate(adc_in_place: Voxels) -> Floats | None:
        focus = _bell(t2w.shape, _likely_gland_centre(t2w, adc_in_place), FOCUS_MM)
        return _clear_offset_mm(_agreement_by_offset(*edges, focus))

    first = estimate(adc)
    return None if first is None else estimate(ndimage.shift(adc, -first / STEPS_MM, order=0))


def _likely_gland_centre(t2w: Voxels, adc: Voxels) -> Floats:
    """The index of the largest mass of soft tissue that is not dark on T2, favouring the middle of the scan.

    No network has run yet. Tissue far from the gland must not set the shift, since gas distorts it differently.
    """
    is_soft = (adc > GLAND_ADC[0]) & (adc < GLAND_ADC[1])
    brightness = np.minimum(t2w, np.median(t2w[:, ::2, ::2]))
    mass = ndimage.uniform_filter(is_soft * brightness, (GLAND_MM // STEPS_MM).astype(int))
    middle = (np.array(t2w.shape) - 1) / 2
    if not mass.any():
        return middle
    return np.array(np.unravel_index((mass * _bell(t2w.shape, middle, USUAL_OFFSET_MM)).argmax(), t2w.shape), float)


def _bell(shape: tuple[int, ...], centre: Floats, spread_mm: Floats) -> Floats:
    """A Gaussian weight on the search grid."""
    z, y, x = (
        np.exp(-(((np.arange(length) - middle) * scale) ** 2) / 2).astype(np.float32)
        for length, middle, scale in zip(shape, centre, STEPS_MM / spread_mm, strict=True)
    )
    return z[:, None, None] * y[:, None] * x


def _agreement_by_offset(t2w: Edges, adc: Edges, weight: Floats) -> Floats:
    """The weighted correlation of the edges for each offset of the ADC's anatomy, from -REACH to REACH."""
    shape = (fft.next_fast_len(len(t2w) + 2 * REACH[0]), *t2w.shape[1:])  # in plane, the weight is small at the edges
    products = fft.ifftn(fft.fftn(adc, shape) * fft.fftn(t2w * weight, shape).conj()).real
    energy = fft.irfftn(fft.rfftn(np.abs(adc) ** 2, shape) * fft.rfftn(weight, shape).conj(), shape)
    in_reach = np.ix_(*(np.arange(-steps, steps + 1) for steps in REACH))
    return products[in_reach] / np.sqrt(np.maximum(energy[in_reach], 1.0))


def _clear_offset_mm(agreement: Floats) -> Floats | None:
    """The offset (z, y, x) of the highest agreement, if it stands out and is worth correcting."""
    favoured = agreement.copy()
    favoured[REACH[0]] *= SAME_SLICE_BONUS
    peak = np.array(np.unravel_index(favoured.argmax(), agreement.shape))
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
    curvature = np.minimum(before - 2 * values[*peak] + after, -np.finfo(np.float32).eps)
    return peak + np.clip((before - after) / (2 * curvature), -MOST_FRACTION, MOST_FRACTION)


def _onto_slices(shift: Floats, adc: Geometry, t2w: Geometry) -> Floats:
    """The nearest shift that puts the ADC's slices on the T2's, if they are parallel and equally far apart.

    A shift by part of a slice would blend neighbouring slices, which fades a small lesion.
    """
    normal, step = t2w.axes[:, slice_axis(t2w)], t2w.spacing[slice_axis(t2w)]
    adc_step = abs(adc.axes[:, slice_axis(adc)] @ normal) * adc.spacing[slice_axis(adc)]
    if not np.isclose(adc_step, step, rtol=SAME_STEP):
        return shift
    slices_apart = (adc.origin + shift - t2w.origin) @ normal / step
    return shift + (np.round(slices_apart) - slices_apart) * step * normal


def _moved(image: sitk.Image, shift: Floats) -> sitk.Image:
    moved = sitk.Image(image)
    moved.SetOrigin((image.GetOrigin() + shift).tolist())
    return moved
