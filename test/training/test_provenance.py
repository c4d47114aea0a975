"""A model knows its training exams by their voxels, and says nothing that a guessed name could be checked against."""

import hashlib
import json
import re
import shutil

import numpy as np
import pytest

from cspca.model.manifest import read_manifest
from cspca.model.training_exams import TrainingExams
from cspca.system.storage import write_json
from cspca.writers.result import read_result
from cspca_training.dataset import Dataset
from cspca_training.train.finishing.description import describe_model
from cspca_training.train.job import Job
from cspca_training.train.run import read_run
from cspca_training.train.training import train
from toy_dataset import tiny_recipe


def name_hashes(model):
    """All that a format 1 model holds of names."""
    provenance = json.loads((model / "model.json").read_text())["provenance"]
    return {*provenance["patients"], *provenance["exams"]}


def test_a_model_knows_which_folds_trained_on_an_exam(hashed, run):
    exams = TrainingExams.open(run / "model")
    for case in hashed.cases:
        answers = [exams.trained_on(case.voxel_hash, folds) for folds in ([case.fold], [1 - case.fold], [0, 1])]
        assert answers == [False, True, True]
    assert exams.trained_on("0" * 32, [0, 1], names=["toy-0", "patient-0"]) is False
    assert exams.trained_on(None, [0, 1]) is None


def test_a_model_folder_is_the_same_whatever_the_patients_are_called(hashed, run, variant, tmp_path):
    """So no guess of a name can be confirmed from it, however it might be hashed."""
    renamed = variant(hashed, lambda case: {"patient": f"Doe-{case.patient}", "name": f"other-{case.name}"})
    (renamed.folder / "cases").unlink()
    for case in hashed.cases:
        shutil.copytree(hashed.folder / "cases" / case.name, renamed.folder / "cases" / f"other-{case.name}")
    same_weights = shutil.copytree(run, tmp_path / "first", ignore=shutil.ignore_patterns("model", "oof", "run.json"))
    write_json(same_weights / "run.json", Job.of(renamed.folder, same_weights, tiny_recipe()).record)
    model = train(renamed.folder, same_weights, tiny_recipe(), device="cpu")
    assert {file.name: file.read_bytes() for file in model.iterdir()} == {
        file.name: file.read_bytes() for file in (run / "model").iterdir()
    }


def test_a_model_does_not_say_which_exams_are_positive(hashed, run, variant):
    annotations = [case.annotation for case in hashed.cases]
    swapped = variant(hashed, lambda case: {"annotation": annotations[-1 - int(case.name[-1])]})
    assert [case.positive for case in swapped.cases] == [not case.positive for case in hashed.cases]
    first, second = (describe_model(Job.of(one.folder, run, tiny_recipe()), {0: 2, 1: 2}) for one in (hashed, swapped))
    assert first == second


def test_a_format_1_model_still_knows_its_cases_by_name(format_1):
    exams = TrainingExams.open(format_1 / "run/model")
    trained, held_out = Dataset.open(format_1 / "dataset").cases
    assert exams.trained_on(None, [1], names=[trained.patient]) is True
    assert exams.trained_on(None, [1], names=[held_out.patient, held_out.name]) is False


def test_a_copy_of_a_format_1_manifest_has_the_digest_but_no_names(format_1, tmp_path):
    model = format_1 / "run/model"
    write_json(tmp_path / "model.json", read_manifest(model))
    assert not re.search("|".join([*name_hashes(model), '"positive"']), (tmp_path / "model.json").read_text())
    assert read_manifest(tmp_path).identity() == read_result(format_1 / "run/oof/simulated-b/result.json").model
    assert TrainingExams.open(tmp_path).trained_on("0" * 32, [1]) is None


@pytest.mark.parametrize("has_hashes", [True, False])
def test_a_model_tuned_from_format_1_knows_those_exams_by_their_voxels(format_1, variant, tmp_path, has_hashes):
    old, data = format_1 / "run/model", Dataset.open(format_1 / "dataset")
    channels = data.folder / "cases/simulated-b/channels.npy"
    np.save(channels, 2 * np.load(channels))  # the fixture's two cases have the same voxels
    if has_hashes:
        data = variant(data, lambda case: {"voxel_hash": hashlib.md5(data.exam(case).channels.tobytes()).hexdigest()})
    recipe = read_run(format_1 / "run").recipe
    model = train(data.folder, tmp_path / "run", recipe, overrides={"schedule.steps": 1}, init=old, device="cpu")
    for copy in (model, tmp_path / "run/oof"):
        assert not re.search("|".join([*name_hashes(old), "simulated-[ab]"]), (copy / "model.json").read_text())
    exams = TrainingExams.open(model)
    hashes = [read_result(tmp_path / "run/oof" / case.name / "result.json").voxel_hash for case in data.cases]
    assert [exams.trained_on(hashes[case.fold], [case.fold]) for case in data.cases] == [True, False]
    assert exams.trained_on("0" * 32, [0, 1]) is (False if has_hashes else None)
    assert exams.manifest.provenance.simulated_exams == 2
