"""`picture.png`: the top lesions on T2 and ADC, with their measurements."""

from __future__ import annotations

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw

from cspca.imaging.exam import Exam
from cspca.system.storage import whole_file
from cspca.writers.report.scene import PANEL, PAPER, Scene, font_of, lesion_colour
from cspca.writers.result import DISCLAIMER, LesionResult, Result

if TYPE_CHECKING:
    from cspca.prediction import Prediction

PICTURE_NAME = "picture.png"
MOST_ROWS = 3
GAP = 8
INK, FAINT, ALERT = "#f1f4f8", "#98a3b3", "#ffc145"


def draw(exam: Exam, prediction: Prediction, path: Path, *, caption: str | None = None) -> None:
    """Write a picture of the top lesions, or of the middle of the gland if there are none, under a line of text."""
    write_picture(Scene.of(exam, prediction), Result.of("", prediction), path, caption=caption)


def picture_png(prediction: Prediction, *, caption: str | None = None) -> bytes:
    """The picture of a prediction, as the content of a PNG file."""
    if prediction.exam is None:
        raise ValueError("A prediction without its exam cannot be drawn.")
    content = BytesIO()
    _picture(Scene.of(prediction.exam, prediction), Result.of("", prediction), caption).save(content, "png")
    return content.getvalue()


def write_picture(scene: Scene, result: Result, path: Path, *, caption: str | None = None) -> None:
    with whole_file(path) as partial:
        _picture(scene, result, caption).save(partial, compress_level=1)


def _picture(scene: Scene, result: Result, caption: str | None) -> Image.Image:
    rows = [
        (_caption(lesion), lesion_colour(lesion.number), scene.widest_slice(region))
        for lesion, region in zip(result.lesions[:MOST_ROWS], scene.lesions, strict=False)
    ] or [(_caption_of_nothing(result), FAINT, scene.widest_slice(scene.gland))]
    strips = [_text(_headline(result), INK, size=20)]
    strips += [_text(caption, FAINT)] if caption else []
    strips += [_text(line, ALERT) for flag in result.flags for line in wrap(flag, 100)]
    for title, colour, z in rows:
        strips += [_text(title, colour), _row(scene, z)]
    if len(result.lesions) > MOST_ROWS:
        strips.append(_text(f"The top {MOST_ROWS} of {len(result.lesions)} candidates are shown.", FAINT))
    strips += [_text(f"Model {result.model}", FAINT, size=12), _text(DISCLAIMER, FAINT, size=12)]
    return _stacked(strips)


def _row(scene: Scene, z: int) -> Image.Image:
    row, outlines = Image.new("RGB", (2 * PANEL + GAP, PANEL + GAP), PAPER), scene.outlines(z)
    for column, scan in enumerate(scene.scans):
        panel = scene.panel(scan, z).convert("RGB")
        panel.paste(outlines, mask=outlines)
        pen = ImageDraw.Draw(panel)
        marks = {scan: (8, 14, "lm"), "R": (8, PANEL // 2, "lm"), "L": (PANEL - 8, PANEL // 2, "rm")}
        marks |= {"A": (PANEL // 2, 14, "mm"), "10 mm": (PANEL - 8, PANEL - 22, "rm")}
        for text, (x, y, anchor) in marks.items():
            pen.text((x, y), text, fill=INK, font=font_of(15), anchor=anchor, stroke_width=2, stroke_fill=PAPER)
        pen.rectangle((PANEL - 9 - 10 / scene.pixel_mm, PANEL - 12, PANEL - 7, PANEL - 8), fill=INK, outline=PAPER)
        row.paste(panel, (column * (PANEL + GAP), 0))
    return row


def _headline(result: Result) -> str:
    if not result.is_determined:
        return "csPCa likelihood undetermined"
    return f"csPCa likelihood {result.likelihood:.2f} ({result.likelihood_kind})"


def _caption(lesion: LesionResult) -> str:
    return (
        f"#{lesion.number}   score {lesion.score:.2f}   {lesion.side}   {lesion.volume_ml:.2f} mL   "
        f"{lesion.longest_diameter_mm:.0f} mm   mean ADC {lesion.mean_adc:.0f}"
    )


def _caption_of_nothing(result: Result) -> str:
    return "No lesion candidate; the middle of the gland" if result.is_determined else "What the scans show"


def _text(text: str, colour: str, *, size: int = 15) -> Image.Image:
    strip = Image.new("RGB", (2 * PANEL + GAP, round(1.7 * size)), PAPER)
    ImageDraw.Draw(strip).text((2, strip.height / 2), text, fill=colour, font=font_of(size), anchor="lm")
    return strip


def _stacked(strips: Sequence[Image.Image]) -> Image.Image:
    page = Image.new("RGB", (strips[0].width + 2 * GAP, sum(strip.height for strip in strips) + 2 * GAP), PAPER)
    top = GAP
    for strip in strips:
        page.paste(strip, (GAP, top))
        top += strip.height
    return page
