"""Forms of a real exam whose voxels differ, taken through the starter model."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from msgspec.structs import replace
from scipy.spatial.transform import Rotation

from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import resample, to_image
from dicom_builder import ADC, T2W, write_series, write_study
from readers.images import each_scan, mapped, moved, only_case, scans_of, voxels
from same_result import assert_same, overlap


@pytest.fixture(scope="module")
def expected(detector, real_exam):
    return detector.predict_exam(real_exam)


def spoiled(image, value):
    """A few bad voxels, some of them in the gland."""

    def spoil(values):
        middle = np.array(values.shape) // 2
        for offset in np.random.default_rng(0).uniform(-0.15, 0.15, (8, 3)):
            values[tuple(middle + (offset * values.shape).astype(int))] = value
        return values

    return mapped(image, spoil)


def on_finer_grid(image):
    geometry = Geometry.of(image)
    origin = tuple(geometry.to_patient([0, 8.25, 4.25]))
    grid = replace(geometry, size=(150, 220, 19), spacing=(1.0, 1.0, geometry.spacing[2]), origin=origin)
    return to_image(resample(image, grid), grid)


def padded(image, lower, upper):
    return sitk.MirrorPad(image, lower, upper)


FORMS = {
    "stored as RAS": lambda exam: scans_of(each_scan(exam, lambda image: sitk.DICOMOrient(image, "RAS"))),
    "slices reversed": lambda exam: {"t2w": exam.t2w[:, :, ::-1]},
    "axes permuted": lambda exam: scans_of(each_scan(exam, lambda image: sitk.PermuteAxes(image, (2, 0, 1)))),
    "ADC on another grid": lambda exam: {"adc": on_finer_grid(exam.adc)},
    "ADC centred 30 mm away": lambda exam: {"adc": exam.adc[:, 30:, :]},
    "ADC in mm2/s": lambda exam: {"adc": mapped(exam.adc, lambda values: values * 1e-6)},
    "ADC in 10^-3 mm2/s": lambda exam: {"adc": mapped(exam.adc, lambda values: values * 1e-3)},
    "T2 scaled down": lambda exam: {"t2w": mapped(exam.t2w, lambda values: values * 3e-9)},
    "T2 scaled up": lambda exam: {"t2w": mapped(exam.t2w, lambda values: values * 7e8)},
    "64-bit voxels": lambda exam: {
        "t2w": sitk.Cast(exam.t2w, sitk.sitkInt64),
        "adc": sitk.Cast(exam.adc, sitk.sitkFloat64),
    },
    "hot voxels": lambda exam: scans_of(each_scan(exam, lambda image: spoiled(image, 65535))),
    "NaN voxels": lambda exam: scans_of(each_scan(exam, lambda image: spoiled(image, np.nan))),
    "infinite voxels": lambda exam: {"t2w": spoiled(exam.t2w, np.inf), "adc": spoiled(exam.adc, -np.inf)},
}
FRAMINGS = {
    "gland 30 mm off centre": lambda t2w: padded(t2w, (0, 0, 0), (120, 0, 0)),
    "gland 30 mm forward of centre": lambda t2w: padded(t2w, (0, 0, 0), (0, 120, 0)),
    "350 mm field of view": lambda t2w: padded(t2w, (158, 158, 0), (158, 158, 0)),
    "45 slices": lambda t2w: sitk.ZeroFluxNeumannPad(t2w, (0, 0, 13), (0, 0, 13)),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_same_result(detector, real_exam, expected, form):
    assert_same(detector.predict(**scans_of(real_exam) | FORMS[form](real_exam)), expected)


@pytest.mark.parametrize("framing", FRAMINGS)
def test_another_framing_gives_the_same_lesions(detector, real_exam, expected, framing):
    prediction = detector.predict(**scans_of(real_exam) | {"t2w": FRAMINGS[framing](real_exam.t2w)})
    assert_same(prediction, expected, tolerance=0.1)


def test_a_tilt_of_45_degrees_gives_the_same_map(detector, real_exam, expected):
    t2w = Geometry.of(real_exam.t2w)
    rotation = Rotation.from_euler("x", 45, degrees=True).as_matrix() @ t2w.axes.T
    tilted = detector.predict(**scans_of(each_scan(real_exam, lambda image: moved(image, rotation=rotation))))
    ours, theirs = voxels(tilted.detection_map()), voxels(expected.detection_map())
    assert theirs.any()
    assert ((ours > 0) & (theirs > 0)).sum() >= 0.95 * ((ours > 0) | (theirs > 0)).sum()
    assert tilted.likelihood == pytest.approx(expected.likelihood, abs=0.02)


def test_an_exam_without_high_b_or_clinical_values_runs_and_says_so(detector, real_exam, expected, tmp_path):
    write_series(tmp_path, real_exam.t2w, T2W, number=1)
    write_series(tmp_path, real_exam.adc, ADC, number=2)
    exam = only_case(tmp_path).read().exam
    assert [any(word in note for note in exam.notes) for word in ("high b-value", "PSA")] == [True, True]
    assert max(overlap(expected.lesions[0], lesion) for lesion in detector.predict_exam(exam).lesions) >= 0.1


def test_jittered_dicom_gives_the_same_result(detector, real_exam, expected, tmp_path):
    jitter = np.random.default_rng(0)
    for paths in write_study(tmp_path, real_exam).values():
        for path in paths:
            dataset = pydicom.dcmread(path)
            dataset.ImagePositionPatient = (
                (dataset.ImagePositionPatient + jitter.uniform(-0.025, 0.025, 3)).round(4).tolist()
            )
            dataset.save_as(path)
    assert_same(detector.predict_exam(only_case(tmp_path).read().exam), expected)
