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


@pytest.fixture(scope="session")
def written(prediction, tmp_path_factory):
    """A folder of DICOM objects for each kind."""
    from dicom_results import KINDS, write

    return {
        kind: write(tmp_path_factory.mktemp("dicom"), change(prediction), headers())
        for kind, (headers, change) in KINDS.items()
    }
