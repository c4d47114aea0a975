"""The review page in Chromium, with the mouse and keys."""

import shutil
from dataclasses import replace
from io import BytesIO
from urllib.parse import urlsplit

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from playwright.sync_api import expect
from scipy import ndimage
from scipy.spatial.transform import Rotation

from browsing import drag, on_panel
from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image
from cspca.review.marks import Accepted, Rejected, Stroke, marks_files, read_marks
from cspca.writers.folder import write_case
from findings import OBLIQUE, RIGHT_IN_FRONT, findings, negative
from reviewing import open_case, reviewing, wait_until_saved

SPOT = np.add(RIGHT_IN_FRONT, (-3, -2, 4))
"""Where one bright voxel lies, in millimetres from the centre of the scan."""


@pytest.fixture(scope="module")
def served(unreviewed, tmp_path_factory):
    folder = shutil.copytree(unreviewed, tmp_path_factory.mktemp("served") / "results")
    with reviewing(folder) as address:
        yield folder, address


@pytest.fixture
def folder(served, unreviewed):
    shutil.rmtree(served[0])
    return shutil.copytree(unreviewed, served[0])


@pytest.fixture
def address(served, folder):
    return served[1]


def marks_of(folder, case):
    (marks,) = (marks for marks in map(read_marks, marks_files(folder)) if marks.exam.case == case)
    return marks


def kinds(folder, case):
    return [type(mark) for mark in marks_of(folder, case).marks.values()]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_exams_take_two_keys_or_one_and_undo_goes_back(page, address, folder):
    page.goto(address)
    for case, keys in {"one": ("a", "Enter"), "two": ("y", "n", "Enter"), "none": ("c",)}.items():
        expect(page.locator("#case")).to_have_text(case)
        press(page, *keys)
    expect(page.locator("#progress")).to_have_text("3 of 3 exams finished")
    assert [marks_of(folder, case).status for case in ("one", "two", "none")] == ["positive", "positive", "clear"]
    assert (kinds(folder, "one"), kinds(folder, "two")) == ([Accepted], [Accepted, Rejected])
    press(page, "z", "Control+z")
    expect(page.locator("#case")).to_have_text("two")
    expect(page.locator("#progress")).to_have_text("1 of 3 exams finished")
    press(page, "s")
    expect(page.locator("#case")).to_have_text("none")
    assert [marks_of(folder, case).status for case in ("two", "none")] == ["skipped", "unfinished"]


def test_no_slip_of_a_key_labels_an_exam(page, address, folder):
    open_case(page, address, "two")
    for keys, hint in [
        (("Control+c", "Enter"), "1 is not decided"),
        ("nn", ""),
        (("Enter",), "press C"),
        ("yc", "Erase"),
    ]:
        press(page, *keys)
        expect(page.locator("#hint")).to_contain_text(hint)
    wait_until_saved(page)
    assert marks_of(folder, "two").status == "unfinished"


def test_the_space_bar_does_not_repeat_a_click_in_the_next_exam(page, address, folder):
    open_case(page, address, "none")
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#case")).to_have_text("one")
    press(page, "Space", "y")
    wait_until_saved(page)
    assert (marks_of(folder, "one").status, kinds(folder, "one")) == ("unfinished", [Accepted])


def test_strokes_are_erased_and_brought_back(page, address, folder):
    open_case(page, address, "none")
    drag(page, on_panel(page, "t2w", 0.3, 0.5), on_panel(page, "t2w", 0.4, 0.5))
    page.mouse.click(*on_panel(page, "adc", 0.6, 0.6))
    drag(page, on_panel(page, "hbv"), on_panel(page, "hbv", 0.6, 0.6), button="right")
    expect(page.locator("#viewer .hbv .stroke")).to_have_count(2)
    press(page, "e")
    for right, down in ((0.35, 0.5), (0.6, 0.6)):
        page.mouse.click(*on_panel(page, "hbv", right, down))
    expect(page.locator("#viewer .stroke")).to_have_count(0)
    press(page, "z", "z")
    wait_until_saved(page)
    dot, line = marks_of(folder, "none").scribbles
    assert (dot.scan, len(dot.points()), line.scan) == ("adc", 1, "t2w")
    assert line.points()[-1] - line.points()[0] == pytest.approx(9 * OBLIQUE.axes[:, 0], abs=0.3)


def stored(order, signs):
    tilt = Rotation.from_euler("xyz", [-22, 6, 9], degrees=True).as_matrix()
    size, spacing = np.array([76, 70, 13])[order].tolist(), np.array([0.9, 1.1, 3.6])[order].tolist()
    return Geometry(tuple(size), tuple(spacing), (40.0, -17.5, 200.0), tuple((tilt * signs)[:, order].ravel().tolist()))


def brightest(page, scan):
    """Where in the window the middle of a panel is brightest."""
    (left, top), (right, bottom) = on_panel(page, scan, 0.2, 0.2), on_panel(page, scan, 0.8, 0.8)
    clip = {"x": int(left), "y": int(top), "width": int(right - left), "height": int(bottom - top)}
    shot = np.array(Image.open(BytesIO(page.screenshot(clip=clip))).convert("L"), float)
    y, x = ndimage.center_of_mass(shot > 0.9 * shot.max())
    return clip["x"] + x + 0.5, clip["y"] + y + 0.5


@pytest.mark.parametrize("grid", [OBLIQUE, stored([0, 1, 2], [-1, 1, -1]), stored([2, 1, 0], [1, -1, 1])])
def test_a_dot_on_any_scan_lands_on_the_voxel_that_was_seen(page, address, folder, grid):
    exam, prediction = findings(grid)
    voxel = np.rint(grid.to_indices(grid.centre + SPOT)).astype(int)
    voxels = np.minimum(sitk.GetArrayFromImage(exam.t2w), 500)
    voxels[tuple(voxel)] = 2400
    t2w = to_image(voxels, grid)
    diffusion = sitk.DICOMOrient(t2w, "RAI")
    write_case(
        folder / "spot", replace(negative(prediction), exam=replace(exam, t2w=t2w, adc=diffusion, hbv=diffusion))
    )
    open_case(page, address, "spot")
    press(page, "o", *["ArrowDown"] * 13)
    across = int(np.argmin(grid.shape))
    name = f"slice {voxel[across] + 1} of {grid.shape[across]}"
    for _ in range(13):
        if page.inner_text("#viewer .t2w .reading") != name:
            press(page, "ArrowUp")
    for scan in ("t2w", "adc", "hbv"):
        page.mouse.move(0, 0)
        page.mouse.click(*brightest(page, scan))
        wait_until_saved(page)
        (dot,) = marks_of(folder, "spot").scribbles
        assert np.rint(grid.to_indices(dot.points())).tolist() == [voxel.tolist()]
        press(page, "z", "+")


def test_a_second_tab_and_a_closed_one_lose_nothing(page, address, folder):
    other = page.context.new_page()
    for tab in (page, other):
        open_case(tab, address, "none")
    other.mouse.click(*on_panel(other, "adc"))
    other.close()
    press(page, "c")
    expect(page.locator("#status")).to_have_text("unfinished")
    expect(page.locator("#hint")).to_contain_text("Another tab")
    page.mouse.click(*on_panel(page, "t2w", 0.4))
    wait_until_saved(page)
    assert kinds(folder, "none") == [Stroke, Stroke]


def test_a_tab_that_is_out_of_date_cannot_clear_an_accepted_candidate(page, address, folder):
    other = page.context.new_page()
    for tab in (page, other):
        open_case(tab, address, "one")
    press(other, "y")
    wait_until_saved(other)
    press(page, "c")
    expect(page.locator("#hint")).to_contain_text("Another tab")
    assert kinds(folder, "one") == [Accepted, Rejected]


def test_a_killed_server_is_reported_and_loses_nothing(page, results):
    with reviewing(results) as address:
        open_case(page, address, "two")
        press(page, "y")
        wait_until_saved(page)
    page.mouse.click(*on_panel(page, "t2w"))
    press(page, "n", "Enter")
    expect(page.locator("#unsaved")).to_contain_text("NOT SAVED: two. cspca review does not answer")
    expect(page.locator("#case")).to_have_text("two")
    assert kinds(results, "two") == [Accepted]
    later = page.context.new_page()
    page.close()
    with reviewing(results, port=urlsplit(address).port) as address:
        later.goto(address)
        expect(later.locator("#progress")).to_have_text("1 of 3 exams finished")
    assert kinds(results, "two") == [Accepted, Stroke, Rejected]


def test_a_failed_save_is_shown_until_it_succeeds(page, address, folder):
    open_case(page, address, "none")
    (folder / "marks").write_text("in the way")
    page.mouse.click(*on_panel(page, "t2w"))
    expect(page.locator("#unsaved")).to_contain_text("cannot be written")
    (folder / "marks").unlink()
    expect(page.locator("#unsaved")).to_be_hidden()
    assert kinds(folder, "none") == [Stroke]


def test_marks_outlive_the_result_that_they_were_made_on(page, address, folder, prediction):
    open_case(page, address, "two")
    write_case(folder / "two", negative(prediction))
    press(page, "y", "n", "Enter")
    expect(page.locator("#progress")).to_have_text("1 of 3 exams finished")
    open_case(page, address, "two")
    expect(page.locator("#marks tr")).to_contain_text(["earlier result", "earlier result"])
    accepted, _ = marks_of(folder, "two").marks.values()
    assert accepted.extent.on(OBLIQUE).voxels == prediction.lesions[0].region.voxels

    shutil.rmtree(folder / "two")
    write_case(folder / "two", findings(stored([0, 1, 2], [1, 1, 1]))[1])
    open_case(page, address, "two")
    expect(page.locator("#progress")).to_have_text("0 of 3 exams finished")
    press(page, "c")
    wait_until_saved(page)
    assert sorted(read_marks(path).status for path in marks_files(folder)) == ["clear", "positive"]


def test_hidden_candidates_are_neither_shown_nor_rejected(page, results):
    with reviewing(results, "--hide-candidates") as address:
        open_case(page, address, "two")
        expect(page.locator("#viewer .lesion, #marks tr")).to_have_count(0)
        press(page, "a", "y", "c")
        wait_until_saved(page)
    marks = marks_of(results, "two")
    assert (marks.status, marks.marks, marks.candidates_hidden) == ("clear", {}, True)
