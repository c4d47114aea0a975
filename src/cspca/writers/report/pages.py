"""Self-contained HTML: a report for each case, and an index of them all."""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from cspca.readers.cases import Identity
from cspca.system.storage import whole_file
from cspca.writers.lookup import LOOKUP_NAME
from cspca.writers.report.scene import ADC_WINDOW, GLAND, PANEL, Scene, lesion_colour
from cspca.writers.result import DISCLAIMER, Result
from cspca.writers.summary import SUMMARY_NAME, Entry, by_likelihood

REPORT_NAME = "report.html"
INDEX_NAME = "index.html"


@dataclass(frozen=True, kw_only=True)
class _Overlay:
    """One slice's outlines, cropped to what is drawn. Lengths are percentages of the panel."""

    address: str
    left: float
    top: float
    width: float


def write_report(scene: Scene, result: Result, path: Path) -> None:
    """A page on which a reader scrolls through the gland on T2 and ADC, with outlines that can be hidden."""
    key_slices = [scene.widest_slice(region) for region in (*scene.lesions, scene.gland)]
    strips = {name: _address(Image.fromarray(np.concatenate(slices)), "jpeg") for name, slices in scene.scans.items()}
    overlays = [_overlay(scene.outlines(z)) for z in range(scene.depth)]
    page = _templates().get_template(REPORT_NAME)
    ten_mm = 1000 / scene.pixel_mm / PANEL
    _write(page.render(result=result, strips=strips, overlays=overlays, key_slices=key_slices, ten_mm=ten_mm), path)


def write_index(
    entries: Iterable[Entry], path: Path, *, has_lookup: bool = False, patients: Mapping[str, Identity] | None = None
) -> None:
    page = _templates().get_template(INDEX_NAME)
    names = {"report": REPORT_NAME, "summary": SUMMARY_NAME, "lookup": LOOKUP_NAME if has_lookup else None}
    _write(page.render(entries=by_likelihood(entries), names=names), path)


def _overlay(outlines: Image.Image) -> _Overlay:
    left, top, right, bottom = outlines.getbbox() or (0, 0, 1, 1)
    address = _address(outlines.crop((left, top, right, bottom)), "png")
    return _Overlay(address=address, left=100 * left / PANEL, top=100 * top / PANEL, width=100 * (right - left) / PANEL)


def _address(image: Image.Image, kind: str) -> str:
    content = BytesIO()
    image.save(content, kind, quality=90, compress_level=1)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _write(page: str, path: Path) -> None:
    with whole_file(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("cspca.writers.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        disclaimer=DISCLAIMER, lesion_colour=lesion_colour, gland_colour=GLAND, adc_window=ADC_WINDOW
    )
    return templates
