"""An exam and its prediction as panels: T2 and ADC around the gland, with outlines.

Slices are the T2's own, shown as radiologists view them however the scan was stored: anterior up, and the patient's
right on the left.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from cspca.imaging.exam import Exam
from cspca.imaging.geometry import Box, Geometry, Mask, Region
from cspca.imaging.resampling import resample, resample_region
from cspca.imaging.working import slice_axis

if TYPE_CHECKING:
    from cspca.prediction import Prediction

PANEL = 384
"""The side of one scan's panel, in pixels."""
SAMPLES = PANEL // 2
"""Scans are sampled this many times across, which is about a T2's resolution, and then enlarged."""
NARROWEST_VIEW_MM, MARGIN_MM = 84.0, 14.0
ADC_WINDOW = (200.0, 2400.0)
"""The same for every exam, in 10⁻⁶ mm²/s, so that equally dark means equally restricted."""
SMOOTHING = ImageFilter.BoxBlur(2)
PAPER, GLAND = "#11151c", "#4cc9c0"
LESION_COLOURS = ("#ff5c5c", "#ffb03b", "#f5ec5b", "#c792ff", "#74b3ff")


def lesion_colour(number: int) -> str:
    return LESION_COLOURS[min(number, len(LESION_COLOURS)) - 1]


@dataclass(frozen=True, kw_only=True, eq=False)
class Scene:
    """An exam and its prediction on the grid of the panels, for the slices that hold the gland or a lesion.

    Attributes:
        scans: Grey levels (z, y, x) by the name on the panel. z rises towards the head.
        pixel_mm: The width of one pixel of a panel.
    """

    scans: dict[str, NDArray[np.uint8]]
    gland: Region
    lesions: tuple[Region, ...]
    scores: tuple[float, ...]
    pixel_mm: float

    @classmethod
    def of(cls, exam: Exam, prediction: Prediction) -> Scene:
        grid = _view_grid(prediction)
        t2w = _sampled(exam.t2w, grid)
        scans = {
            "T2": _grey(t2w, 0, float(np.percentile(t2w[:, ::3, ::3], 99.5))),
            "ADC": _grey(_sampled(exam.adc, grid) * exam.adc_factor, *ADC_WINDOW),
        }
        return cls(
            scans=scans,
            gland=resample_region(prediction.findings.gland, prediction.findings.grid, grid),
            lesions=tuple(resample_region(lesion.region, lesion.geometry, grid) for lesion in prediction.lesions),
            scores=tuple(lesion.score for lesion in prediction.lesions),
            pixel_mm=grid.spacing[0] * SAMPLES / PANEL,
        )

    @property
    def depth(self) -> int:
        return len(self.scans["T2"])

    def widest_slice(self, region: Region) -> int:
        """Where a region is largest, or the middle slice if it is empty."""
        return region.widest_slice if region.voxels else self.depth // 2

    def panel(self, scan: str, z: int) -> Image.Image:
        """One slice of a scan, in grey and with nothing on it."""
        return Image.fromarray(self.scans[scan][z]).resize((PANEL, PANEL), Image.Resampling.BICUBIC)

    def outlines(self, z: int) -> Image.Image:
        """A transparent overlay with the gland's outline, and each lesion's with its number and score."""
        overlay = Image.new("RGBA", (PANEL, PANEL))
        plane = Box((z, 0, 0), (1, SAMPLES, SAMPLES))
        _outline(overlay, self.gland.within(plane)[0], GLAND, width=1)
        labels: list[tuple[float, ...]] = []
        for number, (lesion, score) in enumerate(zip(self.lesions, self.scores, strict=True), 1):
            if bounds := _outline(overlay, lesion.within(plane)[0], lesion_colour(number), width=2):
                labels.append(_label(overlay, f"#{number}  {score:.2f}", lesion_colour(number), bounds, labels))
        return overlay


def _view_grid(prediction: Prediction) -> Geometry:
    """A square view of all that was found, whose slices coincide with the T2's. With nothing found, the whole scan."""
    working, native = prediction.findings.grid, prediction.geometry
    boxes = [working.box_covering(native.within(lesion.region.box)) for lesion in prediction.lesions]
    boxes.append(prediction.findings.gland.box if prediction.gland_volume_ml > 1 else Box((0, 0, 0), working.shape))
    found = Box.spanning(boxes)
    width = max(NARROWEST_VIEW_MM, max(found.shape[1:]) * prediction.findings.grid.spacing[0] + 2 * MARGIN_MM)
    count, thickness = native.size[slice_axis(native)], native.spacing[slice_axis(native)]
    spacing = (width / SAMPLES, width / SAMPLES, thickness)
    _, y, x = np.add(found.start, found.stop) / 2 - 0.5
    centre = working.to_patient([(working.shape[0] - 1) / 2, y, x])
    stack = Geometry.about(centre, size=(SAMPLES, SAMPLES, count), spacing=spacing, axes=working.axes)
    span = stack.box_covering(working.within(found))
    return stack.within(Box((span.start[0], 0, 0), (span.shape[0], SAMPLES, SAMPLES)))


def _sampled(scan: sitk.Image, grid: Geometry) -> NDArray[np.float32]:
    return np.nan_to_num(resample(scan, grid), copy=False, posinf=0, neginf=0)


def _grey(voxels: NDArray[np.float32], black: float, white: float) -> NDArray[np.uint8]:
    return (255 * np.clip((voxels - black) / (white - black or 1), 0, 1)).astype(np.uint8)


def _outline(overlay: Image.Image, mask: Mask, colour: str, *, width: int) -> tuple[int, ...] | None:
    """Draw a smooth line on and just outside the edge of a mask, and return its bounds in the panel."""
    if not mask.any():
        return None
    box = Box.around(mask[None]).grown((0, 4, 4))
    zoom = PANEL // SAMPLES
    shape = Image.fromarray(box.cut(mask[None])[0] * np.uint8(255))
    soft = shape.resize((shape.width * zoom, shape.height * zoom), Image.Resampling.BILINEAR).filter(SMOOTHING)
    # The blur makes a ramp of about 50 grey levels a pixel across the edge; a band of those levels is a line.
    levels = np.arange(256)
    line = soft.point(np.clip(6 * np.minimum(levels - 65 + 30 * width, 165 - levels), 0, 255).tolist())
    left, top = box.start[2] * zoom, box.start[1] * zoom
    ink = Image.new("RGBA", line.size, colour)
    ink.putalpha(line)
    overlay.alpha_composite(ink, (left, top))
    return left, top, left + line.width, top + line.height


def _label(
    overlay: Image.Image, text: str, colour: str, beside: Sequence[float], taken: Sequence[Sequence[float]]
) -> tuple[float, ...]:
    """Write a label below or above an outline, on the side that faces away from the gland and clear of others."""
    pen, font = ImageDraw.Draw(overlay), font_of(14)
    half_width, step = font.getlength(text) / 2 + 4, 20 if beside[1] + beside[3] > PANEL else -20
    x = min(max((beside[0] + beside[2]) / 2, half_width), PANEL - half_width)
    y = min(max(beside[3] + 8 if step > 0 else beside[1] - 8, 10), PANEL - 10)
    while any(abs(x - other[0]) < 2 * half_width and abs(y - other[1]) < 20 for other in taken):
        y += step
    pen.rounded_rectangle((x - half_width, y - 9, x + half_width, y + 9), radius=4, fill=f"{PAPER}d0")
    pen.text((x, y), text, fill=colour, font=font, anchor="mm")
    return x, y


@cache
def font_of(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
