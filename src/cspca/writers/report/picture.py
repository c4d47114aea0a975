"""`picture.png`: the answer, and the top suspicious lesions on each scan with their measurements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO
from textwrap import wrap
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw

from cspca.writers.report import wording
from cspca.writers.report.panels import GAP, INK, PANEL, PAPER, font_of, panel_row
from cspca.writers.report.scene import Scene, lesion_colour
from cspca.writers.report.slice_names import slice_names
from cspca.writers.result import DISCLAIMER, LesionResult, Result

if TYPE_CHECKING:
    from cspca.prediction import Prediction

PICTURE_NAME = "picture.png"
MOST_ROWS = 3
FAINT, ALERT = "#98a3b3", "#ffc145"
LARGE, NORMAL, SMALL = 20, 15, 12
LETTER_WIDTH = 0.5
"""On average, as a share of the font's size."""


def picture_png(prediction: Prediction, *, caption: str | None = None) -> bytes:
    """The picture of a prediction as the content of a PNG file, with a line of your own under the answer."""
    scene = Scene.of(prediction)
    names = slice_names(scene.grid, prediction.geometry, ())
    return as_png(draw_picture(scene, Result.of("", prediction), names, caption=caption))


def as_png(picture: Image.Image) -> bytes:
    content = BytesIO()
    picture.save(content, "png", compress_level=1)
    return content.getvalue()


def draw_picture(scene: Scene, result: Result, names: Sequence[str], *, caption: str | None = None) -> Image.Image:
    """A row for each of the top suspicious lesions, or else for the middle of the gland. `names` are the slices'."""
    width = len(scene.scans) * (PANEL + GAP) - GAP
    lesions = result.suspicious_lesions
    regions = {lesion.number: scene.lesions[lesion.number - 1] for lesion in lesions}
    strips = [*_text(wording.answer(result), INK, LARGE, width), *_text(caption or "", FAINT, NORMAL, width)]
    for flag in result.flags:
        strips += _text(flag, ALERT, NORMAL, width)
    for lesion in lesions[:MOST_ROWS]:
        z = regions[lesion.number].widest_slice
        strips += _text(f"{_measurements(lesion)}; {names[z]}", lesion_colour(lesion.number), NORMAL, width)
        strips.append(panel_row(scene, z, regions))
    if not lesions:
        middle = "The middle of the gland" if result.is_determined else "What the scans show"
        strips += _text(f"{middle}; {names[scene.gland_slice]}", FAINT, NORMAL, width)
        strips.append(panel_row(scene, scene.gland_slice, regions))
    if len(lesions) > MOST_ROWS:
        strips += _text(f"The top {MOST_ROWS} of {len(lesions)} are shown.", INK, NORMAL, width)
    if result.is_determined:
        strips += _text(f"csPCa likelihood {result.likelihood:.2f} ({result.likelihood_kind}).", FAINT, SMALL, width)
        strips += _text(wording.basis(result.threshold), FAINT, SMALL, width)
    strips += _text(f"{DISCLAIMER} Model {result.model}.", FAINT, SMALL, width)
    return _stacked(strips)


def _measurements(lesion: LesionResult) -> str:
    size = f"{wording.diameter(lesion)}, {wording.volume(lesion)}"
    return (
        f"{lesion.number}. {wording.place(lesion)}; {size}; ADC {wording.lowest_adc(lesion)}; score {lesion.score:.2f}"
    )


@lru_cache(maxsize=32)
def _text(text: str, colour: str, size: int, width: int) -> tuple[Image.Image, ...]:
    """A strip for each line. Most lines are the same for every case, and are drawn once."""
    strips = []
    for line in wrap(text, int(width / (LETTER_WIDTH * size))):
        strip = Image.new("RGB", (width, round(1.7 * size)), PAPER)
        ImageDraw.Draw(strip).text((2, strip.height / 2), line, fill=colour, font=font_of(size), anchor="lm")
        strips.append(strip)
    return tuple(strips)


def _stacked(strips: Sequence[Image.Image]) -> Image.Image:
    page = Image.new("RGB", (strips[0].width + 2 * GAP, sum(strip.height for strip in strips) + 2 * GAP), PAPER)
    top = GAP
    for strip in strips:
        page.paste(strip, (GAP, top))
        top += strip.height
    return page
