import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from cspca import Detector
from cspca.challenge import reference
from cspca.challenge.reference import compare_with_reference, read_reference, write_reference
from cspca.challenge.submission import Submission
from cspca.errors import ModelError
from cspca.model import ensemble
from cspca.model.manifest import STARTER_MODEL
from cspca.phantom import phantom


def submission_of(folder):
    return Submission.of(Detector.load(folder).predict_exam(phantom().exam))


def test_the_starter_model_repeats_its_reference():
    """After a deliberate change to inference, run `cspca container reference weights`."""
    comparison = compare_with_reference(submission_of(STARTER_MODEL), STARTER_MODEL)
    assert (comparison.faults, comparison.rounding) == ([], [])


def test_a_mirrored_map_fails(toy_model):
    good = submission_of(toy_model)
    assert compare_with_reference(good, toy_model).faults == []
    assert "is missing" in compare_with_reference(replace(good, scores=good.scores[..., ::-1]), toy_model).faults[0]


def test_a_model_that_finds_nothing_is_still_checked(write_model, tmp_path):
    write_reference(write_model(tmp_path, gland_level=1.9, lesion_level=9))
    blank = submission_of(tmp_path)
    assert not blank.scores.any()
    assert compare_with_reference(blank, tmp_path).faults == []
    write_model(tmp_path, gland_level=1.92, lesion_level=9)
    assert submission_of(tmp_path).differences(blank) == []
    assert "response is off" in compare_with_reference(blank, tmp_path).faults[0]


def test_a_fault_in_preprocessing_fails(toy_model, monkeypatch):
    found, to_working_grid = submission_of(toy_model), reference.to_working_grid

    def shifted(exam, spacing):
        working = to_working_grid(exam, spacing)
        return replace(working, channels=np.roll(working.channels, 1, axis=-1))

    monkeypatch.setattr(reference, "to_working_grid", shifted)
    assert "response is off" in compare_with_reference(found, toy_model).faults[0]


def test_an_unsure_model_passes_though_rounding_changes_its_lesions(write_model, tmp_path, monkeypatch):
    monkeypatch.setattr(ensemble, "inference_precision", lambda device: torch.bfloat16)
    write_reference(write_model(tmp_path, steepness=0.01, extraction="argmax"))
    comparison = compare_with_reference(submission_of(tmp_path), tmp_path)
    assert comparison.rounding
    assert comparison.faults == []


def test_a_format_1_reference_of_a_model_that_finds_no_gland_still_passes(write_model, tmp_path):
    write_reference(write_model(tmp_path, gland_level=6))
    path = tmp_path / "reference.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 1, "likelihood": 0.5}))
    assert compare_with_reference(submission_of(tmp_path), tmp_path).faults == []


def test_a_missing_reference_is_refused(toy_model, tmp_path):
    shutil.copytree(toy_model, tmp_path / "model", ignore=shutil.ignore_patterns("reference.json"))
    with pytest.raises(ModelError, match=r"reference\.json is missing"):
        read_reference(tmp_path / "model")


def cubes(*lesions, likelihood=0.5):
    scores = np.zeros((4, 4, 40), dtype=np.float32)
    for start, score in lesions:
        scores[:, :, start : start + 10] = score
    return Submission(scores, likelihood)


@pytest.mark.parametrize(
    ("found", "same"),
    [
        (cubes((1, 0.81), (20, 0.4)), True),
        (cubes((2, 0.8), (20, 0.4)), False),
        (cubes((0, 0.83), (20, 0.4)), False),
        (cubes((0, 0.8)), False),
        (cubes((0, 0.8), (20, 0.4), (31, 0.29)), True),
        (cubes((0, 0.8), (20, 0.4), (31, 0.31)), False),
        (cubes((0, 0.8), (20, 0.4), likelihood=0.53), False),
        (cubes(), False),
    ],
)
def test_what_counts_as_the_same_outcome(found, same):
    assert (not found.differences(cubes((0, 0.8), (20, 0.4)))) is same


def test_the_top_candidate_counts_however_low_its_score():
    assert cubes((0, 0.05)).differences(cubes((20, 0.05)))
