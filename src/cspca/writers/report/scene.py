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
from cspca.writers.report.grey import GreyScan, adc_grey, relative_grey, sample_points

if TYPE_CHECKING:
    from cspca.prediction import Prediction

SCAN_NAMES = {Scan.T2W: "T2", Scan.ADC: "ADC", Scan.HBV: "High-b"}
GLAND = "#4cc9c0"
LESION_COLOURS = ("#ff5c5c", "#ffb03b", "#f5ec5b", "#c792ff", "#74b3ff")

NARROWEST_VIEW_MM = 90.0
GLAND_MARGIN_MM = 16.0
"""On every side, so that the view has the seminal vesicles, and whatever part of the gland the model missed."""
DIFFUSION_PIXEL_MM = 1.0


def lesion_colour(number: int) -> str:
    return LESION_COLOURS[min(number, len(LESION_COLOURS)) - 1]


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
        gland = _turned_region(prediction.gland if prediction.findings.is_determined else NOTHING, native, whole)
        lesions = [_turned_region(lesion.region, native, whole) for lesion in prediction.lesions]
        box = _view_box(whole, gland, lesions)
        gland, *lesions = (region.shifted(np.negative(box.start)) for region in (gland, *lesions))
        grid = whole.within(box)
        coarse = _with_pixels_of(DIFFUSION_PIXEL_MM, grid)
        tissue = sample_points(gland, grid)
        scans = {
            Scan.T2W: relative_grey(box.cut(t2w), grid, tissue),
            Scan.ADC: adc_grey(resample(exam.adc, coarse), exam.adc_factor),
        }
        if exam.hbv is not None:
            scans[Scan.HBV] = relative_grey(resample(exam.hbv, coarse), coarse, tissue)
        return cls(grid=grid, scans=scans, gland=gland, lesions=tuple(lesions))

    @property
    def gland_slice(self) -> int:
        """Where the gland is widest, or the middle slice if there is none."""
        return self.gland.widest_slice if self.gland.voxels else self.grid.shape[0] // 2


def _turned(voxels: NDArray[Scalar], grid: Geometry, axes: Floats) -> tuple[NDArray[Scalar], Geometry]:
    """The same voxels and their grid, along axes that are the grid's own in another order or sense."""
    turn = np.rint(np.linalg.solve(grid.axes, axes))
    order = np.abs(turn).argmax(axis=0).tolist()
    reversed_axes = tuple(np.flatnonzero(turn.sum(axis=0) < 0).tolist())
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
