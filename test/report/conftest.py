from dataclasses import replace

import pytest

from browsing import browser, page  # noqa: F401
from findings import findings


@pytest.fixture(scope="session")
def prediction():
    exam, prediction = findings()
    return replace(prediction, exam=replace(exam, hbv=exam.t2w))
