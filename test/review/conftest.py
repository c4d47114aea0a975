import shutil
from dataclasses import replace

import pytest

from browsing import browser, page  # noqa: F401
from cspca.writers.folder import write_case
from findings import findings, negative, with_threshold


@pytest.fixture(scope="session")
def prediction():
    exam, prediction = findings()
    return replace(prediction, exam=replace(exam, hbv=exam.t2w))


@pytest.fixture(scope="session")
def unreviewed(prediction, tmp_path_factory):
    """Results with two suspicious candidates, with one and a fainter one, and with none."""
    folder = tmp_path_factory.mktemp("unreviewed")
    write_case(folder / "two", prediction)
    write_case(folder / "one", with_threshold(prediction, 0.8))
    write_case(folder / "none", with_threshold(negative(prediction), 0.9))
    return folder


@pytest.fixture
def results(unreviewed, tmp_path):
    return shutil.copytree(unreviewed, tmp_path / "results")
