"""The report and the index, in Chromium."""

from dataclasses import replace
from io import BytesIO

import msgspec
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from browsing import drag, on_panel
from cspca.imaging.clinical import DensitySource
from cspca.imaging.flags import Flag
from cspca.imaging.scans import ChosenInput, Scan
from cspca.pipeline.lesions import native_lesions
from cspca.readers.cases import Identity
from cspca.writers.report.case_files import REPORT_FILES, write_report_files
from cspca.writers.report.pages import write_index
from cspca.writers.result import Result
from cspca.writers.summary import Entry, Status
from findings import flagged, with_threshold, without_gland

SCRIPT = "</script><script>throw 1</script>"
PATIENT = Identity(patient_name="Müller, Hans", patient_id="P-4711", study_date="2024-03-01", path="")


@pytest.fixture
def show(page, tmp_path):
    def show(prediction, *, patient=None, **fields):
        result = msgspec.structs.replace(Result.of("one", prediction), **fields)
        write_report_files(tmp_path, prediction, result, patient=patient)
        page.goto((tmp_path / "report.html").as_uri())
        return page.inner_text("body")

    return show


def grey(page, point):
    """The brightness on the screen around a point."""
    x, y = point
    shot = page.screenshot(clip={"x": x - 4, "y": y - 4, "width": 8, "height": 8})
    return np.median(Image.open(BytesIO(shot)).convert("L"))


def middle_of_outline(page, scan):
    box = page.locator(f"#viewer .{scan} .lesion").first.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_positive_report_opens_with_the_lesion_and_folds_the_fainter_one_away(page, show, prediction):
    density = {"psa_density": 0.1749, "psa_density_source": DensitySource.MEASURED_VOLUME}
    text = show(replace(with_threshold(prediction, 0.5), **density))
    answer = page.inner_text(".answer")
    assert answer.startswith("1 suspicious lesion")
    assert "left midgland, peripheral zone (PZpl), 12 mm" in answer
    assert "18 of 20 with csPCa (sensitivity 90%)" in answer
    assert "0.17 ng/mL², from the given PSA and the volume measured here" in text
    assert "transition zone" not in text
    assert not any(jargon in text for jargon in ("SD", "LPS"))
    sector, level = page.locator("[data-sector]"), page.locator(".sector-map g").nth(1).bounding_box()
    assert sector.get_attribute("data-sector") == "left mid PZpl"
    assert sector.bounding_box()["x"] > level["x"] + level["width"] / 2 - 3
    for scan in Scan:
        assert grey(page, middle_of_outline(page, scan)) + 30 < grey(page, on_panel(page, scan))
    expect(page.locator("#viewer .t2w text")).to_have_text(["1"])
    page.keyboard.press("2")
    expect(page.locator("#viewer .t2w text")).to_contain_text(["2"])
    assert "transition zone" in page.inner_text("#fainter")


def test_keys_and_the_mouse_change_slice_window_and_zoom(page, show, prediction):
    show(prediction)
    name, lesion = page.locator("#viewer .t2w .reading"), page.locator("#viewer .adc .lesion").first
    first = int(name.inner_text().split()[1])
    page.keyboard.press("ArrowUp")
    expect(name).to_have_text(f"slice {first + 1} of 11")
    page.mouse.move(*middle_of_outline(page, "t2w"))
    page.mouse.wheel(0, 100)
    expect(name).to_have_text(f"slice {first} of 11")
    page.mouse.move(*middle_of_outline(page, "t2w"))
    expect(page.locator("#viewer .adc .reading")).to_have_text("window 200 to 2400 · here 600")

    gland, width = on_panel(page, "adc"), lesion.bounding_box()["width"]
    assert grey(page, gland) == pytest.approx(255 * (1600 - 200) / 2200, abs=3)
    drag(page, gland, (gland[0], gland[1] + 100))
    assert grey(page, gland) == pytest.approx(255 * (1600 - 700) / 2200, abs=3)
    page.keyboard.press("+")
    assert lesion.bounding_box()["width"] == pytest.approx(1.25 * width, rel=0.05)
    page.keyboard.press("r")
    assert lesion.bounding_box()["width"] == pytest.approx(width)
    page.keyboard.press("o")
    expect(lesion).to_be_hidden()


def test_the_text_is_copied_and_paper_shows_each_lesion(page, show, prediction):
    show(prediction)
    page.click("#copy")
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.press("textarea", "Control+v")
    pasted = page.input_value("textarea")
    assert "2 suspicious lesions:\n1. left midgland, peripheral zone (PZpl); T2 slice" in pasted
    assert "Not for diagnosis" in pasted
    page.emulate_media(media="print")
    expect(page.locator("#viewer")).to_be_hidden()
    labels = page.locator("#stills .t2w text:visible").all_text_contents()
    assert set(labels) == {"1", "2"}


def test_clear_flagged_and_unscored_exams_say_so(page, show, prediction):
    assert "No candidate reaches the threshold" in show(with_threshold(prediction, 0.9))
    expect(page.locator("#viewer .lesion")).to_have_count(0)
    text = show(flagged(with_threshold(prediction, 0.9)))
    assert text.index(Flag.GLAND_CUT_OFF) < text.index("No candidate")
    assert Flag.GLAND_CUT_OFF in page.inner_text("#text")
    text = show(without_gland(prediction))
    assert Flag.NO_GLAND in text
    assert not any(word in text for word in ("likelihood", "candidate", "mL"))
    assert "just under 0.30" in show(with_threshold(prediction, 0.302)) + page.text_content("#fainter")


def test_a_model_with_no_zones_and_no_threshold_calls_nothing_suspicious(page, show, prediction):
    found = replace(prediction.findings, peripheral_zone=None)
    exam = replace(prediction.exam, hbv=None)
    text = show(replace(prediction, findings=found, lesions=native_lesions(found), threshold=None, exam=exam))
    assert "2 lesion candidates" in text
    assert "suspicious" not in text.lower()
    assert "None" not in text
    expect(page.locator("[data-sector]")).to_have_count(2)
    expect(page.locator("#viewer .panel")).to_have_count(2)


def test_a_report_loads_nothing_and_keeps_text_as_text(page, show, prediction):
    requests = []
    page.on("request", lambda request: requests.append(request.url.partition(":")[0]))
    chosen = ChosenInput(source=SCRIPT, reason=SCRIPT, alternatives=(SCRIPT,))
    fields = {"case": SCRIPT, "inputs": {Scan.T2W: chosen}, "notes": (SCRIPT,), "flags": (SCRIPT,)}
    text = show(prediction, patient=Identity(patient_name=SCRIPT, path=""), **fields)
    assert text.count(SCRIPT) == 8
    assert [scheme for scheme in requests if scheme != "data"] == ["file"]


def test_only_the_report_names_the_patient(show, prediction, tmp_path):
    assert "Müller, Hans · ID P-4711 · 2024-03-01" in show(prediction, patient=PATIENT)
    named = {name: (tmp_path / name).read_bytes() for name in REPORT_FILES}
    assert "P-4711" not in show(prediction)
    assert [name for name in REPORT_FILES if (tmp_path / name).read_bytes() != named[name]] == ["report.html"]


def test_the_index_gives_answers_and_sets_apart_what_has_none(page, prediction, tmp_path):
    def result(version):
        return msgspec.structs.replace(Result.of("", version), files=REPORT_FILES)

    clear = replace(with_threshold(prediction, 0.9), likelihood=0.1, psa_density=0.1234)
    entries = [
        Entry("a", Status.DONE, result(clear)),
        Entry("b #1", Status.DONE, result(prediction)),
        Entry("c", Status.FAILED, error=SCRIPT),
        Entry("d", Status.DONE, result(without_gland(prediction))),
        Entry("e", Status.OUTDATED, result(prediction), "The ADC map is cut short."),
    ]
    write_index(entries, tmp_path / "index.html", patients={"a": PATIENT})
    page.goto((tmp_path / "index.html").as_uri())
    scored, unscored, outdated = page.locator("table").all()
    expect(page.locator(".figures b")).to_have_text(["1"] * 5)
    expect(scored.locator("tr")).to_contain_text(["PSA density", "2 suspicious lesions", "No candidate reaches"])
    assert all(text in scored.locator("tr").last.inner_text() for text in ("Müller, Hans", "P-4711", "0.12"))
    assert scored.locator("a").first.get_attribute("href") == "./b%20%231/report.html"
    expect(unscored.locator("tr")).to_contain_text([Flag.NO_GLAND.value, SCRIPT])
    assert "cut short" in outdated.inner_text()
    assert "suspicious" not in outdated.inner_text()
