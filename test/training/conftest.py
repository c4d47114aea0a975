import hashlib
import tarfile
from pathlib import Path

import pytest
from msgspec.structs import replace

from cspca.system.storage import write_json
from cspca_training.dataset import INDEX_NAME, Dataset, Index
from cspca_training.train.training import train
from toy_dataset import tiny_recipe, write_toy_dataset


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return write_toy_dataset(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def variant(tmp_path_factory):
    """Makes a data set with another's arrays, whose cases have the fields that `changes(case)` gives."""

    def make(dataset, changes):
        folder = tmp_path_factory.mktemp("variant")
        (folder / "cases").symlink_to(dataset.folder / "cases")
        write_json(folder / INDEX_NAME, Index(cases=tuple(replace(case, **changes(case)) for case in dataset.cases)))
        return Dataset.open(folder)

    return make


@pytest.fixture(scope="session")
def hashed(toy, variant):
    """The toy cases as real exams with voxel hashes."""

    def changes(case):
        return {"simulated": False, "voxel_hash": hashlib.sha256(toy.exam(case).channels.tobytes()).hexdigest()[:32]}

    return variant(toy, changes)


@pytest.fixture(scope="session")
def run(hashed, tmp_path_factory):
    """A finished run, whose two folds were separate jobs."""
    folder = tmp_path_factory.mktemp("runs") / "first"
    for fold in (1, 0):
        train(hashed.folder, folder, tiny_recipe(), folds=[fold], device="cpu")
    return folder


@pytest.fixture(scope="session")
def with_zones(tmp_path_factory):
    """A model with the layers of `run`'s, and one output more."""
    folder = tmp_path_factory.mktemp("zones")
    dataset = write_toy_dataset(folder / "dataset", zones=True)
    return train(dataset.folder, folder / "run", tiny_recipe(), folds=[0], device="cpu")


@pytest.fixture
def format_1(tmp_path):
    """A data set and a run, as the first release stored them. Fold 1 is finished, and trained on simulated-a."""
    with tarfile.open(Path(__file__).parents[1] / "fixtures/format-1.tar.xz") as archive:
        archive.extractall(tmp_path / "format-1", filter="data")
    return tmp_path / "format-1"
