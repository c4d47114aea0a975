"""The starter model on a real exam that is changed as other scanners and other patients would change it."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from cspca import Clinical, CspcaError, Detector
from cspca.imaging.flags import Flag
from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image
from cspca.model.calibration import LikelihoodKind
from cspca.readers.scans import read_exam
from same_result import assert_same, overlap


@pytest.fixture(scope="module")
def exam(real_scans):
    return read_exam(**real_scans)


@pytest.fixture(scope="module")
def expected(detector, exam):
    return detector.predict_exam(exam)


def noisy(scan, level):
    voxels = sitk.GetArrayFromImage(scan)
    return to_image(np.abs(voxels + np.random.default_rng(0).normal(0, level, voxels.shape)), Geometry.of(scan))


def shifted(scan, offset_mm):
    scan = sitk.Image(scan)
    scan.SetOrigin(np.add(scan.GetOrigin(), offset_mm))
    return scan


CHANGES = {
    "gland 30 mm to the side": lambda exam: replace(exam, t2w=exam.t2w[120:]),
    "gland 30 mm to the back": lambda exam: replace(exam, t2w=exam.t2w[:, :-120]),
    "ADC 10 % high": lambda exam: replace(exam, adc_factor=1.1),
    "ADC 10 % low": lambda exam: replace(exam, adc_factor=0.9),
    "ADC 2 mm to the left": lambda exam: replace(exam, adc=shifted(exam.adc, (2, 0, 0))),
    "ADC 2 mm to the back": lambda exam: replace(exam, adc=shifted(exam.adc, (0, 2, 0))),
    "noise": lambda exam: replace(exam, t2w=noisy(exam.t2w, 30), adc=noisy(exam.adc, 100), hbv=noisy(exam.hbv, 2)),
    "no high-b scan": lambda exam: replace(exam, hbv=None),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_top_lesion_stays(detector, exam, expected, change):
    prediction = detector.predict_exam(CHANGES[change](exam))
    assert not prediction.flags
    assert overlap(prediction.lesions[0], expected.lesions[0]) > 0.4


def test_the_usual_precision_gives_the_answer_of_float32(exam, expected):
    assert_same(expected, Detector.load(full_precision=True).predict_exam(exam))


def test_psa_density_moves_the_likelihood_alone(detector, exam, expected):
    low, high = (
        detector.predict_exam(replace(exam, clinical=Clinical(psa=psa, prostate_volume=50))) for psa in (3, 30)
    )
    assert low.likelihood < expected.likelihood < high.likelihood
    assert (low.psa_density, expected.psa_density) == (0.06, None)
    assert low.top_score == high.top_score == expected.likelihood
    assert high.likelihood_kind is LikelihoodKind.RANKING_SCORE


@pytest.mark.parametrize("part", [np.s_[:110], np.s_[:, 280:], np.s_[:, :110]], ids=["hip", "buttock", "belly"])
def test_an_exam_without_a_gland_is_not_a_confident_negative(detector, exam, part):
    prediction = detector.predict_exam(replace(exam, t2w=exam.t2w[part]))
    assert prediction.flags == (Flag.NO_GLAND,)
    assert (prediction.likelihood, prediction.likelihood_kind) == (0.5, LikelihoodKind.UNDETERMINED)
    assert not sitk.GetArrayFromImage(prediction.detection_map()).any()


def test_half_a_gland_is_flagged(detector, exam):
    assert Flag.GLAND_CUT_OFF in detector.predict_exam(replace(exam, t2w=exam.t2w[:, :, :9])).flags


def test_an_adc_that_misses_half_the_gland_is_refused(detector, exam):
    with pytest.raises(CspcaError, match="misses part of the prostate"):
        detector.predict(t2w=exam.t2w, adc=exam.adc[42:])
