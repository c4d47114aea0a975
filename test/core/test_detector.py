"""The starter model on the phantom and on a real exam, changed as other scanners and patients would change them."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch

from cspca import Clinical, CspcaError, Detector
from cspca.imaging.clinical import DensitySource
from cspca.imaging.flags import Flag
from cspca.model.calibration import LikelihoodKind
from readers.images import mapped, moved
from same_result import assert_same, overlap


def noisy(scan, level):
    return mapped(scan, lambda voxels: np.abs(voxels + np.random.default_rng(0).normal(0, level, voxels.shape)))


def pixels(exam, mm):
    return round(mm / exam.t2w.GetSpacing()[0])


CHANGES = {
    "gland 30 mm to the side": lambda exam: replace(exam, t2w=exam.t2w[pixels(exam, 60) :]),
    "gland 30 mm to the back": lambda exam: replace(exam, t2w=exam.t2w[:, : -pixels(exam, 60)]),
    "ADC 10 % high": lambda exam: replace(exam, adc_factor=1.1),
    "ADC 10 % low": lambda exam: replace(exam, adc_factor=0.9),
    "ADC 2 mm to the left": lambda exam: replace(exam, adc=moved(exam.adc, by=(2, 0, 0))),
    "ADC 2 mm to the back": lambda exam: replace(exam, adc=moved(exam.adc, by=(0, 2, 0))),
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


def test_several_threads_give_the_same_answer_and_leave_torch_as_it_was(detector, exam, expected):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert_same(detector.predict_exam(exam), expected, tolerance=1e-4)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_psa_density_moves_the_likelihood_alone(detector, exam, expected):
    low, high = (
        detector.predict_exam(replace(exam, clinical=Clinical(psa=psa, prostate_volume=50))) for psa in (3, 30)
    )
    assert low.likelihood < expected.likelihood < high.likelihood
    assert (low.psa_density, expected.psa_density) == (0.06, None)
    assert low.top_score == high.top_score == expected.top_score


def test_a_psa_with_no_volume_uses_the_measured_gland(detector, exam):
    prediction = detector.predict_exam(replace(exam, clinical=Clinical(psa=6)))
    assert prediction.psa_density == pytest.approx(6 / prediction.gland_volume_ml, rel=0.03)
    assert prediction.psa_density_source is DensitySource.MEASURED_VOLUME


@pytest.mark.parametrize("part", ["hip", "buttock", "belly"])
def test_an_exam_without_a_gland_has_no_likelihood(detector, exam, part):
    edge = pixels(exam, 52)
    t2w = exam.t2w[{"hip": np.s_[:edge], "buttock": np.s_[:, -edge:], "belly": np.s_[:, :edge]}[part]]
    prediction = detector.predict_exam(replace(exam, t2w=t2w, clinical=Clinical(psa=6)))
    assert prediction.flags == (Flag.NO_GLAND,)
    assert (prediction.likelihood, prediction.likelihood_kind) == (None, LikelihoodKind.UNDETERMINED)
    assert prediction.psa_density is None
    assert not sitk.GetArrayFromImage(prediction.detection_map()).any()


def test_half_a_gland_is_flagged(detector, exam):
    assert Flag.GLAND_CUT_OFF in detector.predict_exam(replace(exam, t2w=exam.t2w[:, :, :9])).flags


def test_an_adc_that_misses_half_the_gland_is_refused_unless_doubts_are_allowed(detector, exam):
    scans = {"t2w": exam.t2w, "adc": exam.adc[42:]}
    with pytest.raises(CspcaError, match=r"given as adc misses part of the prostate.*--allow-doubts"):
        detector.predict(**scans)
    (flag,) = detector.predict(**scans, allow_doubts=True).flags
    assert "misses part of the prostate" in flag


def test_the_threshold_decides_what_is_suspicious_and_leaves_the_map_alone(exam, expected):
    at, above = (Detector.load(threshold=expected.top_score + step).predict_exam(exam) for step in (0, 1e-6))
    assert (at.lesions[0].suspicious, above.lesions[0].suspicious) == (True, False)
    assert_same(above, expected, tolerance=0)
