"""What a notebook user does."""

import json

import numpy as np
import pytest
import SimpleITK as sitk

from cspca import CspcaError, Detector, Prediction, Refusal
from cspca.phantom import phantom
from cspca.writers.result import read_result
from readers.images import write_volumes


@pytest.fixture(scope="module")
def prediction(detector):
    return detector.predict(t2w=phantom().exam.t2w, adc=phantom().exam.adc)


def test_it_says_that_a_scan_was_missing(prediction):
    assert "There is no high b-value scan." in prediction.notes


def test_reprs_are_short(detector, prediction):
    assert all(len(repr(each)) < 120 for each in (detector, prediction, prediction.lesions[0], prediction.exam))


def test_it_shows_as_a_picture(prediction):
    assert prediction._repr_png_().startswith(b"\x89PNG")


def test_it_is_saved_as_predict_saves_a_case(prediction, tmp_path):
    prediction.save(str(tmp_path / "exam"), probabilities=True)
    saved = json.loads((tmp_path / "exam/result.json").read_text())
    assert saved | {"files": []} == prediction.to_dict()
    assert {"report.html", "result.json", *saved["files"]} == {file.name for file in (tmp_path / "exam").iterdir()}


def test_the_probabilities_peak_in_the_top_lesion(prediction):
    volume = sitk.GetArrayFromImage(prediction.probabilities())
    assert prediction.lesions[0].region.dense(volume.shape).flat[volume.argmax()]
    assert 0 <= volume.min() < volume.max() <= 1


def test_a_folder_gives_one_result_a_case(detector, tmp_path):
    write_volumes(phantom().exam, tmp_path, "good_{}.mha")
    write_volumes(phantom().exam, tmp_path, "swapped_{}.mha", names=("adc", "t2w"))
    results = detector.predict_folder(str(tmp_path))
    assert {name: type(result) for name, result in results.items()} == {"good": Prediction, "swapped": Refusal}
    assert results["swapped"].likelihood is None
    assert "swap them" in results["swapped"].flags[0]
    assert results["good"].to_dict()["inputs"]["t2w"]["source"] == "good_t2w.mha"


def test_a_dicom_study_is_saved_with_its_dicom_objects(detector, shared, tmp_path):
    ((name, prediction),) = detector.predict_folder(shared / "data/dicom/ProstateX-0000").items()
    prediction.save(tmp_path)
    result = read_result(tmp_path / "result.json")
    assert result.case == name
    assert any(file.endswith(".dcm") for file in result.files)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda one, scans: one.predict(**scans | {"t2w": np.zeros((20, 96, 96))}), "t2w is a ndarray.*SimpleITK"),
        (lambda one, scans: one.predict(**scans | {"hbv": {}}), "hbv is a dict"),
        (lambda one, scans: one.predict(**scans | {"adc": None}), "adc is a NoneType"),
        (lambda one, scans: one.predict(**scans | {"t2w": "."}), "is a folder.*predict_folder"),
        (lambda one, scans: one.predict(**scans, clinical={"psa": 6}), r"give cspca\.Clinical"),
        (lambda one, scans: one.predict_folder(["a", "b"]), "source is a list: give a path"),
        (lambda one, scans: one.predict_folder(".", clinical={"psa": 6}), "clinical is a dict: give a path"),
        (lambda one, scans: Detector.load(threshold=50), "from 0 to 1"),
    ],
)
def test_a_wrong_argument_says_what_to_give(detector, call, advice):
    with pytest.raises(CspcaError, match=advice):
        call(detector, {"t2w": phantom().exam.t2w, "adc": phantom().exam.adc})
