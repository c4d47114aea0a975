import pytest

from findings import findings


@pytest.fixture(scope="session")
def found():
    return findings()


@pytest.fixture(scope="session")
def exam(found):
    return found[0]


@pytest.fixture(scope="session")
def prediction(found):
    return found[1]
