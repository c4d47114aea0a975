"""Chromium, for the tests of pages. Import the fixtures into a `conftest.py`."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A tab of a new profile. An error in the script of any of the profile's tabs fails the test."""
    context, errors = browser.new_context(viewport={"width": 1400, "height": 900}), []
    context.on("weberror", lambda error: errors.append(error.error))
    yield context.new_page()
    context.close()
    assert not errors


def on_panel(page, scan, right=0.5, down=0.5):
    """Where in the window a place lies that is given as shares of a scan's panel."""
    box = page.locator(f"#viewer .{scan} svg").bounding_box()
    return box["x"] + right * box["width"], box["y"] + down * box["height"]


def drag(page, start, end, *, button="left"):
    page.mouse.move(*start)
    page.mouse.down(button=button)
    page.mouse.move(*end, steps=3)
    page.mouse.up(button=button)
