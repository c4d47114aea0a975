import pytest

from toy_dataset import write_toy_dataset


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return write_toy_dataset(tmp_path_factory.mktemp("toy"))
