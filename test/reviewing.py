"""`cspca review` in a process of its own."""

import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect


@contextmanager
def reviewing(results, *options, port=0):
    """Yield the address that the command prints, and kill it afterwards."""
    command = [sys.executable, "-m", "cspca", "review", results, "--no-browser", "--port", str(port), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()


def open_case(page, address, case):
    page.goto("about:blank")
    page.goto(f"{address}#{case}")
    expect(page.locator("#case")).to_have_text(case)


def wait_until_saved(page):
    expect(page.locator("#saved")).to_have_text("Saved")
