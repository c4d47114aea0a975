"""The scans around the gland, with the gland and the lesions, as the picture and the viewer show them.

Slices and pixels are the T2's own, turned as radiologists view them however the scan was stored: anterior up, and the
patient's right on the left.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from cspca.errors import CspcaError
from cspca.imaging.geometry import NOTHING, Box, Floats, Geometry, Region, Scalar
from cspca.imaging.resampling import resample
from cspca.imaging.scans import Scan

if TYPE_CHECKING:
    from cspca.prediction import Prediction

SCAN_NAMES = {Scan.T2W: "T2", Scan.ADC: "ADC", Scan.HBV: "High-b"}
GLAND = "#4cc9c0"
LESION_COLOURS = ("#ff5c5c", "#ffb03b", "#f5ec5b", "#c792ff", "#74b3ff")

NARROWEST_VIEW_MM = 90.0
GLAND_MARGIN_MM = 16.0
"""On every side, so that the view has the seminal vesicles, and whatever part of the gland the model missed."""
DIFFUSION_PIXEL_MM = 1.0
ADC_STEP = 10.0
"""The ADC of one grey level, in 10⁻⁶ mm²/s."""
ADC_WINDOW = (200.0, 2400.0)
"""The same for every exam, so that equally dark means equally restricted."""
WHITE_PERCENTILE = {Scan.T2W: 99.5, Scan.HBV: 99.9}
WHITE_LEVEL = 204
"""The grey level that is first shown as white. Those above it are there for a reader who widens the window."""


def lesion_colour(number: int) -> str:
    return LESION_COLOURS[min(number, len(LESION_COLOURS)) - 1]


@dataclass(frozen=True, eq=False)
class GreyScan:
    """Grey levels (z, y, x) that fill the view, and the two of them that are first shown as black and white."""

    levels: NDArray[np.uint8]
    window: tuple[float, float]


@dataclass(frozen=True, kw_only=True, eq=False)
class Scene:
    """What is shown of a prediction.

    Attributes:
        grid: A block of the T2's voxels, whose x, y and z run to the patient's left, back and head.
        scans: The diffusion scans have the same slices and field of view, in larger pixels.
        gland: On `grid`, as are the `lesions`.
    """

    grid: Geometry
    scans: dict[Scan, GreyScan]
    gland: Region
    lesions: tuple[Region, ...]

    @classmethod
    def of(cls, prediction: Prediction) -> Scene:
        exam, native = prediction.exam, prediction.geometry
        if exam is None:
            raise CspcaError("This prediction has no scans to show: predict the exam from its own files.")
        t2w, whole = _turned(sitk.GetArrayViewFromImage(exam.t2w), native, prediction.findings.grid.axes)
        gland = _turned_region(prediction.gland, native, whole)
        lesions = [_turned_region(lesion.region, native, whole) for lesion in prediction.lesions]
        box = _view_box(whole, gland if prediction.findings.is_determined else NOTHING, lesions)
        grid = whole.within(box)
        coarse = _with_pixels_of(DIFFUSION_PIXEL_MM, grid)
        scans = {
            Scan.T2W: _relative(box.cut(t2w), Scan.T2W),
            Scan.ADC: _adc(resample(exam.adc, coarse), exam.adc_factor),
        }
        if exam.hbv is not None:
            scans[Scan.HBV] = _relative(resample(exam.hbv, coarse), Scan.HBV)
        into_view = np.negative(box.start)
        lesions = [lesion.shifted(into_view) for lesion in lesions]
        return cls(grid=grid, scans=scans, gland=gland.shifted(into_view), lesions=tuple(lesions))

    @property
    def gland_slice(self) -> int:
        """Where the gland is widest, or the middle slice if there is none."""
        return self.gland.widest_slice if self.gland.voxels else self.grid.shape[0] // 2


def _turned(voxels: NDArray[Scalar], grid: Geometry, axes: Floats) -> tuple[NDArray[Scalar], Geometry]:
    """The same voxels and their grid, along axes that are the grid's own in another order or sense."""
    turn = np.rint(np.linalg.solve(grid.axes, axes))
    order = np.abs(turn).argmax(axis=0).tolist()
    reversed_axes = np.flatnonzero(turn.sum(axis=0) < 0).tolist()
    size = tuple(grid.size[axis] for axis in order)
    spacing = tuple(grid.spacing[axis] for axis in order)
    turned = np.flip(voxels.T.transpose(order), reversed_axes).T
    return turned, Geometry.about(grid.centre, size=size, spacing=spacing, axes=axes)


def _turned_region(region: Region, native: Geometry, whole: Geometry) -> Region:
    if not region.voxels:
        return NOTHING
    mask, grid = _turned(region.mask, native.within(region.box), whole.axes)
    return Region.of(mask, np.rint(whole.to_indices(grid.origin)))


def _view_box(whole: Geometry, gland: Region, lesions: list[Region]) -> Box:
    """A square around the gland, or with no gland the whole scan.

    Lesions widen it only if they would be cut off, so it gives nothing away to a reader from whom they are hidden.
    """
    spacing = np.array(whole.spacing[::-1])
    shown = gland.box.grown(np.round(GLAND_MARGIN_MM / spacing)) if gland.voxels else Box((0, 0, 0), whole.shape)
    shown = Box.spanning([shown, *(lesion.box for lesion in lesions)])
    width_mm = max(NARROWEST_VIEW_MM, *(shown.shape * spacing)[1:])
    shape = np.round(width_mm / spacing[1:])
    corner = shown.start[1:] - (shape - shown.shape[1:]) // 2
    slices = shown.clipped(whole.shape)
    return Box.between((slices.start[0], *corner), (slices.stop[0], *(corner + shape)))


def _with_pixels_of(pixel_mm: float, grid: Geometry) -> Geometry:
    """The grid with the same slices and field of view, in pixels of about this size."""
    field_mm = np.multiply(grid.size, grid.spacing)[:2]
    size = np.round(field_mm / pixel_mm).astype(int)
    spacing = (*(field_mm / size).tolist(), grid.spacing[2])
    return Geometry.about(grid.centre, size=(*size.tolist(), grid.size[2]), spacing=spacing, axes=grid.axes)


def _adc(voxels: NDArray[np.float32], factor: float) -> GreyScan:
    black, white = ADC_WINDOW
    return GreyScan(_levels(voxels, 0, ADC_STEP / factor), (black / ADC_STEP, white / ADC_STEP))


def _relative(voxels: NDArray[Scalar], scan: Scan) -> GreyScan:
    """A scan that has no unit, windowed by its own values."""
    sample = np.nan_to_num(voxels[::2, ::4, ::4].astype(np.float32), posinf=0, neginf=0)
    darkest, white = np.percentile(sample, (1, WHITE_PERCENTILE[scan])).tolist()
    black = min(darkest, 0)
    return GreyScan(_levels(voxels, black, (white - black) / WHITE_LEVEL or 1), (0, WHITE_LEVEL))


def _levels(voxels: NDArray[Scalar], black: float, step: float) -> NDArray[np.uint8]:
    levels = voxels.astype(np.float32)
    levels -= black - step / 2
    levels /= step
    levels[np.isnan(levels)] = 0
    return levels.clip(0, 255, out=levels).astype(np.uint8)
