"""What a release stored must open in every later one. Never make a fixture again: add one for each new format.

Each archive holds a data set of two crops of the simulated phantom, and a run of a tiny recipe on it. Fold 1 is
finished, with its model and out-of-fold result; fold 0 was stopped at a checkpoint. The run of format 2 fine-tunes the
model of format 1, and that archive also has the scores of fold 1 and a file of marks.
"""

import json
import logging
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cspca import CspcaError, Detector
from cspca.challenge.reference import compare_with_reference, read_reference
from cspca.challenge.submission import Submission
from cspca.phantom import phantom
from cspca.review.marks import marks_files, read_marks
from cspca.writers.result import read_result
from cspca_training.dataset import Dataset
from cspca_training.evaluation.evaluate import evaluate
from cspca_training.train.run import read_run
from cspca_training.train.training import train


def unpacked(version, folder):
    with tarfile.open(Path(__file__).parents[1] / f"fixtures/format-{version}.tar.xz") as archive:
        archive.extractall(folder / str(version), filter="data")
    return folder / str(version)


@pytest.fixture(params=[1, 2])
def stored(request, tmp_path):
    return unpacked(request.param, tmp_path)


def resume(stored):
    initial = unpacked(1, stored.parent) / "run/model" if stored.name == "2" else None
    train(stored / "dataset", stored / "run", read_run(stored / "run").recipe, init=initial, device="cpu")


def test_the_model_gives_the_result_that_it_gave(stored):
    found = Submission.of(Detector.load(stored / "run/model").predict_exam(phantom().exam))
    assert found.scores.any()
    assert compare_with_reference(found, stored / "run/model").faults == []


def test_the_data_set_gives_the_stored_result(stored):
    dataset, result = Dataset.open(stored / "dataset"), read_result(stored / "run/oof/simulated-b/result.json")
    first, second = dataset.cases
    assert dataset.labels(first).lesion.voxels and dataset.truth(first).lesion.voxels
    assert bool(dataset.truth(second).lesion.voxels) == second.positive
    prediction = Detector.load(stored / "run/model").predict_working(dataset.exam(second))
    assert prediction.top_score == pytest.approx(result.lesions[0].score, abs=0.02)
    assert prediction.lesions[0].position_mm == pytest.approx(result.lesions[0].position_mm, abs=1)


def test_stored_results_still_name_their_model(stored):
    assert read_result(stored / "run/oof/simulated-b/result.json").model == Detector.load(stored / "run/model").identity


def test_the_run_resumes(stored, caplog):
    with caplog.at_level(logging.INFO):
        resume(stored)
    assert f"fold 0: resuming from step {375 if stored.name == '1' else 50}" in caplog.text
    assert Detector.load(stored / "run/model").identity.folds == (0, 1)


def test_stored_marks_still_belong_to_their_exam_and_lie_in_its_lesion(tmp_path):
    stored = unpacked(2, tmp_path)
    (marks,), dataset = map(read_marks, marks_files(stored)), Dataset.open(stored / "dataset")
    exam, case = replace(phantom().exam, t2w=phantom().exam.t2w[82:170, 88:160, 6:14]), dataset.cases[0]
    assert marks.exam.matches(exam.voxel_hash(), case.native)
    points = np.concatenate([scribble.points() for scribble in marks.scribbles])
    voxels = np.rint(case.native.to_indices(points)).astype(int)
    assert len(points) == 10 and dataset.truth(case).lesion.dense(case.native.shape)[*voxels.T].all()
    assert marks.benign_on(case.native).voxels == 50


def test_a_stored_evaluation_is_known_as_ours_and_repeated(tmp_path):
    stored = unpacked(2, tmp_path)
    before = json.loads((stored / "scores/metrics.json").read_text())
    evaluate(stored / "run/oof", stored / "dataset", stored / "scores")
    assert json.loads((stored / "scores/metrics.json").read_text())["counts"] == before["counts"]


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
