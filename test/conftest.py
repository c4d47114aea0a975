"""Fixtures that tests of every part share."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared():
    """The folder of real exams, labels and outside tools, which is not part of the repository."""
    folder = Path(os.environ.get("CSPCA_SHARED", ROOT.parent / "shared"))
    if not (folder / "data").is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"no real data in {folder}: set CSPCA_SHARED")
    return folder


@pytest.fixture(scope="session")
def real_scans(shared):
    """Paths of a real exam with a clear lesion, as keyword arguments for `Detector.predict`."""
    return {scan: shared / f"data/exams/11373/11373_1001396_{scan}.mha" for scan in ("t2w", "adc", "hbv")}


@pytest.fixture(scope="session")
def detector():
    from cspca import Detector

    return Detector.load()
