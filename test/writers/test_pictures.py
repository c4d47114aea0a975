"""The picture and the HTML pages."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image, ImageColor
from scipy import ndimage
from scipy.spatial.transform import Rotation

from cspca.imaging.flags import Flag
from cspca.imaging.geometry import Geometry
from cspca.imaging.scans import ChosenInput
from cspca.writers.report.pages import write_index, write_report
from cspca.writers.report.picture import draw
from cspca.writers.report.scene import PANEL, Scene, lesion_colour
from cspca.writers.result import Result
from cspca.writers.summary import Entry, Status
from findings import LEFT_BEHIND, RIGHT_IN_FRONT, findings, negative, without_gland

SCRIPT = "<script>alert(1)</script>"


@st.composite
def grids(draw):
    """Axial scans of any tilt, spacing and origin, with their axes stored in any order and sense."""
    order = list(draw(st.permutations(range(3))))
    signs = draw(st.tuples(*[st.sampled_from([-1, 1])] * 3))
    tilt = Rotation.from_euler("xy", [draw(st.floats(-30, 30)), draw(st.floats(-8, 8))], degrees=True).as_matrix()
    spacing = np.array([draw(st.floats(0.8, 1.2)), draw(st.floats(0.8, 1.2)), draw(st.floats(2.2, 4))])
    size = np.round([70, 66, 48] / spacing).astype(int)
    origin = draw(st.tuples(*[st.floats(-300, 300)] * 3))
    direction = (tilt * signs)[:, order]
    return Geometry(tuple(size[order].tolist()), tuple(spacing[order].tolist()), origin, tuple(direction.ravel()))


def coloured(pixels, number):
    return (np.abs(pixels[..., :3].astype(int) - ImageColor.getrgb(lesion_colour(number))) < 30).all(axis=-1)


def inside_outline(pixels, number):
    parts, _ = ndimage.label(ndimage.binary_fill_holes(coloured(pixels, number)))
    return ndimage.binary_erosion(parts == np.bincount(parts[parts > 0]).argmax(), iterations=5)


@settings(max_examples=12)
@given(grids())
def test_any_grid_puts_a_lesion_at_the_same_place_in_the_result_and_the_picture(grid):
    exam, prediction = findings(grid)
    first, second = Result.of("case", prediction).lesions
    assert first.position_mm == pytest.approx(grid.centre + LEFT_BEHIND, abs=1)
    assert second.position_mm == pytest.approx(grid.centre + RIGHT_IN_FRONT, abs=1)
    assert (first.side, second.side) == ("left", "right")
    scene = Scene.of(exam, prediction)
    z = scene.widest_slice(scene.lesions[0])
    outlines = np.array(scene.outlines(z))
    inside = inside_outline(outlines * (outlines[..., 3:] > 127), 1)
    down, right = (np.array(ndimage.center_of_mass(inside)) - PANEL / 2) * scene.pixel_mm
    assert (right, down) == pytest.approx(LEFT_BEHIND[:2], abs=2.5)  # the patient's left is on the right
    assert all(np.array(scene.panel(scan, z))[inside].mean() < 130 for scan in ("T2", "ADC"))


def test_the_picture_has_a_row_for_each_lesion_and_no_outline_without_one(exam, prediction, tmp_path):
    pictures = []
    for version in (prediction, negative(prediction), without_gland(prediction)):
        draw(exam, version, tmp_path / "picture.png", caption="simulated")
        pictures.append(np.array(Image.open(tmp_path / "picture.png")))
    assert [len(picture) // PANEL for picture in pictures] == [2, 1, 1]
    assert [coloured(picture, 1).sum() > 200 for picture in pictures] == [True, False, False]


def test_a_report_is_self_contained_and_keeps_text_as_text(exam, prediction, tmp_path):
    chosen = ChosenInput(source=SCRIPT, reason=SCRIPT, alternatives=(SCRIPT,))
    result = replace(Result.of(SCRIPT, prediction), inputs={"t2w": chosen}, notes=(SCRIPT,))
    write_report(Scene.of(exam, prediction), result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert SCRIPT not in page
    assert page.count("&lt;script&gt;") == 6
    assert set(re.findall(r'(?:url\(|src=|href=)"(.{5})', page)) == {"data:"}
    assert all(text in page for text in ("0.71", "0.81", "not a probability", "7 real exams", "not a medical device"))


def test_pages_show_no_number_for_an_exam_with_no_gland(exam, prediction, tmp_path):
    blank = without_gland(prediction)
    result = Result.of("blank", blank)
    write_report(Scene.of(exam, blank), result, tmp_path / "report.html")
    write_index([Entry("blank", Status.DONE, result)], tmp_path / "index.html")
    for name in ("report.html", "index.html"):
        body = (tmp_path / name).read_text().partition("<body>")[2]
        assert Flag.NO_GLAND in body
        assert "0.50" not in body
        assert "andidates" not in body


def test_the_index_ranks_cases_links_to_them_and_gives_causes(prediction, tmp_path):
    low, high = (replace(Result.of("", p), files=("report.html",)) for p in (negative(prediction), prediction))
    entries = [Entry("a", Status.DONE, low), Entry("b #1", Status.DONE, high), Entry("c", Status.FAILED, error=SCRIPT)]
    write_index(entries, tmp_path / "index.html")
    page = (tmp_path / "index.html").read_text()
    assert re.findall(r'href="\./(.*?)"', page) == ["b%20%231/report.html", "a/report.html"]
    assert "&lt;script&gt;alert(1)" in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_in_a_browser_clicking_a_lesion_shows_it_outlined_on_both_scans(exam, prediction, tmp_path):
    page = tmp_path / "report.html"
    write_report(Scene.of(exam, prediction), Result.of("case", prediction), page)
    clicks = 'show(0); document.querySelector("[data-go]").click();'
    page.write_text(page.read_text().replace("</body>", f"<script>{clicks}</script></body>"))
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options += [f"--user-data-dir={tmp_path}/profile", f"--screenshot={tmp_path}/seen.png", "--window-size=1000,800"]
    subprocess.run(["chromium", *options, page.as_uri()], check=True, capture_output=True, timeout=120)
    seen = np.array(Image.open(tmp_path / "seen.png").convert("RGB"))
    for half in np.array_split(seen, 2, axis=1):
        inside = inside_outline(half, 1)
        around = ndimage.binary_dilation(inside, iterations=18) & ~ndimage.binary_dilation(inside, iterations=10)
        assert inside.sum() > 1000
        assert half[inside].mean() + 60 < np.median(half[around])
