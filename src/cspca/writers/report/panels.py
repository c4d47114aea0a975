"""One slice of a scene as pixels: its scans side by side, with outlines."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from cspca.imaging.geometry import Box, Region
from cspca.writers.report.grey import GreyScan
from cspca.writers.report.scene import GLAND, SCAN_NAMES, Scene, lesion_colour

PANEL = 320
"""The side of one scan's panel, in pixels."""
GAP = 8
PAPER, INK = "#11151c", "#f1f4f8"
RULER_MM = 10
GLAND_LINE, LESION_LINE = 1, 2
SMOOTHING = ImageFilter.BoxBlur(2)
LEVELS = np.arange(256)


def panel_row(scene: Scene, z: int, lesions: Mapping[int, Region]) -> Image.Image:
    """The panels of slice `z`, with the gland and with these lesions by number."""
    overlay = _overlay(scene, z, lesions)
    row = Image.new("RGB", (len(scene.scans) * (PANEL + GAP) - GAP, PANEL + GAP), PAPER)
    for column, (scan, grey) in enumerate(scene.scans.items()):
        left = column * (PANEL + GAP)
        row.paste(_windowed(grey, z), (left, 0))
        row.paste(overlay, (left, 0), overlay)
        _write(row, SCAN_NAMES[scan], (left + 30, 14), INK)
    return row


@cache
def font_of(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _windowed(grey: GreyScan, z: int) -> Image.Image:
    shown = np.interp(LEVELS, grey.window, (0, 255)).astype(np.uint8)[grey.levels[z]]
    return Image.fromarray(shown).resize((PANEL, PANEL), Image.Resampling.BICUBIC)


def _overlay(scene: Scene, z: int, lesions: Mapping[int, Region]) -> Image.Image:
    """What all three panels show on top of their scan."""
    overlay = Image.new("RGBA", (PANEL, PANEL))
    plane = Box((z, 0, 0), (1, *scene.grid.shape[1:]))
    _outline(overlay, scene.gland, plane, GLAND, width=GLAND_LINE)
    for number, lesion in lesions.items():
        bounds = _outline(overlay, lesion, plane, lesion_colour(number), width=LESION_LINE)
        if bounds:
            left, top, right, bottom = bounds
            away_from_gland = bottom + 8 if top + bottom > PANEL else top - 8
            _write(overlay, str(number), ((left + right) // 2, away_from_gland), lesion_colour(number))
    middle = PANEL // 2
    places = {
        "A": (middle, 14),
        "R": (12, middle),
        "L": (PANEL - 12, middle),
        f"{RULER_MM} mm": (PANEL - 30, PANEL - 22),
    }
    for text, place in places.items():
        _write(overlay, text, place, INK)
    ruler = RULER_MM * PANEL / (scene.grid.size[0] * scene.grid.spacing[0])
    ImageDraw.Draw(overlay).rectangle((PANEL - 9 - ruler, PANEL - 12, PANEL - 8, PANEL - 8), fill=INK, outline=PAPER)
    return overlay


def _outline(overlay: Image.Image, region: Region, plane: Box, colour: str, *, width: int) -> tuple[int, ...] | None:
    """Draw a smooth line on and just outside the edge of a region, and return its bounds in the panel."""
    mask = region.within(plane)[0]
    if not mask.any():
        return None
    soft = Image.fromarray(mask * np.uint8(255)).resize((PANEL, PANEL), Image.Resampling.BILINEAR).filter(SMOOTHING)
    # The blur makes a ramp of about 50 grey levels a pixel across the edge; a band of those levels is a line.
    line = soft.point(np.clip(6 * np.minimum(LEVELS - 65 + 30 * width, 165 - LEVELS), 0, 255).tolist())
    overlay.paste(colour, mask=line)
    return soft.getbbox()


def _write(image: Image.Image, text: str, centre: tuple[int, int], colour: str) -> None:
    label = _label(text, colour)
    image.paste(label, (centre[0] - label.width // 2, centre[1] - label.height // 2), label)


@cache
def _label(text: str, colour: str) -> Image.Image:
    """Text with a dark rim, which reads on any scan."""
    font = font_of(15)
    label = Image.new("RGBA", (round(font.getlength(text)) + 6, 22))
    pen = ImageDraw.Draw(label)
    pen.text((3, 11), text, fill=colour, font=font, anchor="lm", stroke_width=2, stroke_fill=PAPER)
    return label
