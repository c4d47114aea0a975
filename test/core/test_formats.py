"""What a release stored must open in every later one. Never make a fixture again: add one for each new format.

format-1.tar.xz holds a data set of two crops of the simulated phantom, and a run of a tiny recipe on it. Fold 1 is
finished, with its model and out-of-fold result; fold 0 was stopped at step 375 of 400.
"""

import json
import logging
import tarfile
from pathlib import Path

import pytest

from cspca import CspcaError, Detector
from cspca.challenge.reference import compare_with_reference, read_reference
from cspca.challenge.submission import Submission
from cspca.phantom import phantom
from cspca.writers.result import read_result
from cspca_training.dataset import Dataset
from cspca_training.train.run import read_run
from cspca_training.train.training import train


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "fixtures/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def resume(stored):
    recipe = read_run(stored / "run").recipe
    train(stored / "dataset", stored / "run", recipe, device="cpu")


def test_the_model_gives_the_result_that_it_gave(stored):
    found = Submission.of(Detector.load(stored / "run/model").predict_exam(phantom().exam))
    assert found.scores.any()
    assert compare_with_reference(found, stored / "run/model").faults == []


def test_the_data_set_gives_the_stored_result(stored):
    dataset, result = Dataset.open(stored / "dataset"), read_result(stored / "run/oof/simulated-b/result.json")
    positive, negative = dataset.cases
    assert dataset.labels(positive).lesion.voxels and dataset.truth(positive).lesion.voxels
    assert not dataset.truth(negative).lesion.voxels
    prediction = Detector.load(stored / "run/model").predict_working(dataset.exam(negative))
    assert prediction.top_score == pytest.approx(result.lesions[0].score, abs=0.02)
    assert prediction.lesions[0].position_mm == pytest.approx(result.lesions[0].position_mm, abs=1)


def test_stored_results_still_name_their_model(stored):
    assert read_result(stored / "run/oof/simulated-b/result.json").model == Detector.load(stored / "run/model").identity


def test_the_run_resumes(stored, caplog):
    with caplog.at_level(logging.INFO):
        resume(stored)
    assert "fold 0: resuming from step 375" in caplog.text
    assert Detector.load(stored / "run/model").identity.folds == (0, 1)


@pytest.mark.parametrize(
    ("file", "read"),
    [
        ("run/model/model.json", lambda stored: Detector.load(stored / "run/model")),
        ("run/model/reference.json", lambda stored: read_reference(stored / "run/model")),
        ("dataset/dataset.json", lambda stored: Dataset.open(stored / "dataset")),
        ("run/run.json", resume),
        ("run/oof/simulated-b/result.json", lambda stored: read_result(stored / "run/oof/simulated-b/result.json")),
    ],
)
def test_a_newer_format_is_refused(stored, file, read):
    (stored / file).write_text(json.dumps(json.loads((stored / file).read_text()) | {"format_version": 99}))
    with pytest.raises(CspcaError, match=r"format version 99.*upgrade cspca"):
        read(stored)
