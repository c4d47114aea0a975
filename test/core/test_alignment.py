"""A patient who moved between the T2 and the diffusion scans."""

from dataclasses import replace

import numpy as np
import pytest

from cspca.imaging.geometry import Geometry
from cspca.pipeline.alignment import aligned
from readers.images import mapped, moved

MOVES_MM = [(5, 0, 0), (0, -5, 0), (-7, 10, 0), (0, -20, 0), (14, 14, 0), (0, 0, 6), (4, -8, -6)]
"""Along the T2's own axes."""


def after_moving(exam, move):
    by = Geometry.of(exam.t2w).axes @ move
    return replace(exam, adc=moved(exam.adc, by=by), hbv=moved(exam.hbv, by=by)), by


def test_well_aligned_exams_are_left_as_they_are(real_exams):
    assert all(aligned(exam) is exam for exam in real_exams.values())


@pytest.mark.parametrize("move", MOVES_MM[2:])
def test_the_move_is_found_in_every_real_exam(real_exams, move):
    for exam in real_exams.values():
        displaced, by = after_moving(exam, move)
        assert np.linalg.norm(aligned(displaced).diffusion_shift_mm + by) < 4


@pytest.mark.parametrize("move", MOVES_MM)
def test_the_lesion_keeps_its_place_and_score_and_the_shift_is_recorded(detector, exam, expected, move):
    prediction = detector.predict_exam(after_moving(exam, move)[0])
    assert np.linalg.norm(np.subtract(prediction.lesions[0].position_mm, expected.lesions[0].position_mm)) < 4
    assert prediction.top_score == pytest.approx(expected.top_score, abs=0.1)
    assert prediction.to_dict()["diffusion_shift_mm"]
    assert any("to line up with the T2" in note for note in prediction.notes)
    assert not prediction.flags


@pytest.mark.parametrize("part", [np.s_[:-120], np.s_[:, 120:], np.s_[:, :-120]], ids=["left", "front", "back"])
def test_distortion_far_from_an_off_centre_gland_causes_no_shift(real_exams, part):
    cropped = [replace(exam, t2w=exam.t2w[part]) for exam in real_exams.values()]
    assert all(aligned(exam) is exam for exam in cropped)


def test_a_coils_shading_causes_no_shift(exam):
    rows = np.linspace(-1, 1, exam.t2w.GetHeight())[:, None]
    shaded = replace(exam, t2w=mapped(exam.t2w, lambda voxels: voxels * (1 + 6 / (1 + ((rows - 0.3) / 0.2) ** 2))))
    assert aligned(shaded) is shaded


@pytest.mark.parametrize("nothing", [np.zeros_like, lambda v: np.random.default_rng(0).uniform(0, 3000, v.shape)])
def test_an_adc_with_no_anatomy_is_not_moved(exam, nothing):
    blank = replace(exam, adc=mapped(exam.adc, nothing))
    assert aligned(blank) is blank
