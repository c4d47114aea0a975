import numpy as np
import pytest
from hypothesis import given, strategies
from scipy import ndimage

from cspca.imaging.components import TOUCHING, components
from cspca.imaging.geometry import Box, Geometry, Region
from cspca.imaging.sectors import Side
from cspca.imaging.working import working_grid
from cspca.model.extraction import CandidateLimits
from cspca.model.ranking import CandidateFeatures, Ranking
from cspca.model.threshold import Threshold
from cspca.pipeline.candidates import argmax_candidates, peak_candidates
from cspca.pipeline.findings import Findings, MeasuredCandidate
from cspca.pipeline.lesions import native_lesions

LIMITS = CandidateLimits()
SHAPE = (12, 64, 64)
GLAND = Region(Box((2, 12, 12), (8, 40, 30)), np.ones((8, 40, 30), dtype=bool))


def blob(centre, height, width_mm=4):
    offsets = (np.moveaxis(np.indices(SHAPE), 0, -1) - centre) * (3, 1, 1)
    return height * np.exp(-(offsets**2).sum(axis=-1) / (2 * width_mm**2))


def probabilities(*lesion_by_member):
    return np.array([[0 * lesion, 1 - lesion, lesion] for lesion in lesion_by_member], dtype=np.float32)


def scores(candidates):
    return [candidate.score for candidate in candidates]


def test_one_smooth_blob_is_one_solid_candidate():
    (candidate,) = peak_candidates(probabilities(blob((6, 30, 30), 0.9, 6)), GLAND, LIMITS)
    assert candidate.score == pytest.approx(0.9, abs=0.02)
    assert candidate.region.centroid.tolist() == pytest.approx([6, 30, 30])
    np.testing.assert_array_equal(ndimage.binary_fill_holes(candidate.region.mask), candidate.region.mask)


@pytest.mark.parametrize("hot", [(6, 20, 20), (6, 30, 33)])
def test_a_hot_voxel_does_not_hide_a_faint_lesion(hot):
    lesion = blob((6, 30, 30), 0.3)
    lesion[hot] = 0.95
    assert scores(peak_candidates(probabilities(lesion), GLAND, LIMITS)) == pytest.approx([0.3], abs=0.02)


def test_a_faint_lesion_is_kept_beside_a_strong_one_unless_it_is_very_faint():
    strong = blob((6, 20, 20), 0.9)
    assert scores(peak_candidates(probabilities(strong + blob((6, 44, 34), 0.3)), GLAND, LIMITS)) == pytest.approx(
        [0.9, 0.3], abs=0.04
    )
    assert len(peak_candidates(probabilities(strong + blob((6, 44, 34), 0.1)), GLAND, LIMITS)) == 1
    assert len(peak_candidates(probabilities(blob((6, 44, 34), 0.1)), GLAND, LIMITS)) == 1


@pytest.mark.parametrize("lesion", [np.zeros(SHAPE), blob((6, 30, 58), 0.9, 2.5)])
def test_nothing_near_the_gland_is_no_candidate(lesion):
    assert peak_candidates(probabilities(lesion), GLAND, LIMITS) == []


@pytest.mark.parametrize("height", [0.4, 0.5])
def test_a_lesion_whose_outline_would_run_into_a_stronger_one_gets_a_closer_outline(height):
    lesion = probabilities(blob((6, 20, 20), 0.9) + blob((6, 35, 20), height))
    strong, weak = peak_candidates(lesion, GLAND, CandidateLimits(close_outline_factor=1.5))
    assert (weak.score, *weak.region.centroid) == pytest.approx((height, 6, 35, 20), rel=0.07)
    assert not weak.region.within(strong.region.box)[strong.region.mask].any()
    assert len(peak_candidates(lesion, GLAND, LIMITS)) == 1


def test_a_ripple_on_a_lesions_flank_is_no_candidate():
    lesion = probabilities(blob((6, 30, 24), 0.9, 5) + blob((6, 41, 24), 0.22, 2.5))
    assert len(peak_candidates(lesion, GLAND, CandidateLimits(close_outline_factor=1.5))) == 1


def test_disagreement_is_the_spread_of_the_folds():
    (candidate,) = peak_candidates(probabilities(blob((6, 30, 30), 0.8), blob((6, 30, 30), 0.4)), GLAND, LIMITS)
    assert candidate.disagreement == pytest.approx(0.2)


def test_the_papers_rule_scores_by_the_mean_and_drops_under_15_voxels():
    lesion = np.zeros(SHAPE)
    lesion[2, 10, 10:24] = 0.9
    lesion[5, 10, 10:20], lesion[6, 11, 20:25] = 0.6, 0.9  # one lesion, joined at a corner
    lesion[9, 10:20, 10:20] = 0.4
    (candidate,) = argmax_candidates(probabilities(lesion), LIMITS)
    assert (candidate.region.voxels, candidate.score) == (15, pytest.approx(0.7))


def test_the_limits_set_the_floor_the_number_and_the_outline():
    lesion = probabilities(blob((6, 20, 20), 0.9) + blob((6, 44, 34), 0.1))
    usual, _ = peak_candidates(lesion, GLAND, CandidateLimits(lowest_further_peak=0.05))
    (tight,) = peak_candidates(lesion, GLAND, CandidateLimits(lowest_further_peak=0.05, most=1, outline_factor=1.5))
    # A Gaussian falls to its peak over f at a radius of sigma * sqrt(2 ln f).
    assert (usual.region.box.shape[2], tight.region.box.shape[2]) == (11, 7)


def candidate(region, score, lowest_adc=700):
    features = CandidateFeatures(network_score=score, lowest_adc=lowest_adc, peripheral_share=0, volume_ml=0.5)
    return MeasuredCandidate(region=region, features=features, disagreement=0, mean_adc=800)


def findings_on(spacing, candidates):
    size = tuple(round(length / step) for length, step in zip((192, 192, 36), spacing, strict=True))
    native = Geometry(size, spacing, (0.0, 0.0, 0.0), tuple(np.eye(3).ravel().tolist()))
    return Findings(
        gland=GLAND,
        peripheral_zone=None,
        candidates=tuple(candidates),
        flags=(),
        doubts=(),
        window=Box((0, 0, 0), SHAPE),
        probability=np.zeros(SHAPE, np.float16),
        grid=working_grid(native),
        native=native,
        voxel_hash=None,
    )


@given(strategies.integers(0, 1000), strategies.floats(0.4, 1.5), strategies.floats(2.2, 5.0))
def test_lesions_never_touch_on_the_native_grid(seed, pixel, thickness):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(8, 30, 30)), 1)
    parts = components(Region.of(noise > 0.15, (1, 80, 80)))
    findings = findings_on((pixel, pixel, thickness), [candidate(part, 1 / (2 + n)) for n, part in enumerate(parts)])
    lesions = native_lesions(findings)
    everything = np.sum([lesion.region.dense(findings.native.shape) for lesion in lesions], axis=0)
    assert everything.max() == 1
    assert ndimage.label(Region.of(everything > 0).mask, TOUCHING)[1] == len(lesions)


def test_a_lesion_is_measured_in_the_patient():
    region = Region.of(np.ones((2, 10, 20), dtype=bool), (4, 20, 40))
    (lesion,) = native_lesions(findings_on((0.5, 0.5, 3.0), [candidate(region, 0.5)]))
    assert (lesion.side, lesion.mean_adc, lesion.lowest_adc) == (Side.LEFT, 800, 700)
    assert lesion.volume_ml == pytest.approx(1.2, rel=0.02)
    assert lesion.position_mm == pytest.approx((49.75, 24.75, 13.5), abs=0.01)
    assert lesion.longest_diameter_mm == pytest.approx(np.linalg.norm([19.5, 9.5, 3]), abs=0.7)


def test_the_ranking_reorders_lesions_and_the_threshold_applies_to_its_score():
    cube = Region.of(np.ones((2, 8, 8), dtype=bool), (4, 20, 20))
    bright, dark = candidate(cube, 0.6, lowest_adc=1100), candidate(cube.shifted((0, 20, 0)), 0.5, lowest_adc=700)
    ranking = Ranking(intercept=0, weights=(1, -1, 0, 0))
    lesions = native_lesions(findings_on((1, 1, 3), [bright, dark]), ranking=ranking, threshold=Threshold(score=0.55))
    assert [(lesion.lowest_adc, lesion.suspicious) for lesion in lesions] == [(700, True), (1100, False)]
    assert scores(lesions) == pytest.approx([np.e / (np.e + 1), 1.5 / (1.5 + np.e)])
