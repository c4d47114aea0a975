import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from scipy import ndimage

from cspca.imaging.components import components
from cspca.imaging.geometry import Region
from cspca.imaging.working import working_grid
from cspca_training.labels.masks import read_mask
from cspca_training.labels.picai_labels import read_picai_labels
from cspca_training.labels.scribbles import scribble_lesions, valid_circles
from cspca_training.recipe import Strategy

DISC_AREAS = {0: 1, 1: 5, 2: 13, 3: 29}


def blobs(seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(3, 30, 30)), (0, 3, 3)) > 0.06


@given(strategies.integers(0, 10_000))
def test_the_circle_is_the_largest_that_fits(seed):
    masks = blobs(seed)
    for mask, circle in zip(masks, valid_circles(torch.from_numpy(masks)).numpy(), strict=True):
        clearance = ndimage.distance_transform_edt(np.pad(mask, 1)).max()
        assert circle.sum() == (DISC_AREAS[min(3, int(np.ceil(clearance)) - 1)] if mask.any() else 0)
        assert not (circle & ~mask).any()


@pytest.mark.parametrize("strategy", Strategy)
def test_each_slice_of_each_lesion_is_marked_and_the_seed_decides_where(strategy):
    lesions = Region.of(blobs(1), (4, 50, 60))
    first, again = (scribble_lesions(lesions, strategy, seed=7) for _ in range(2))
    assert first.box == again.box and np.array_equal(first.mask, again.mask)
    for lesion in components(lesions):
        assert (first.within(lesion.box) & lesion.mask).any(axis=(1, 2)).all()


def test_the_centre_strategy_marks_the_middle():
    square = Region.of(np.ones((1, 15, 15), dtype=bool))
    assert scribble_lesions(square, Strategy.CENTER_DISTANCE, seed=0).centroid.tolist() == [0, 7, 7]


@pytest.mark.parametrize("strategy", [Strategy.RANDOM_VALID, Strategy.RANDOM_DISTANCE, Strategy.EROSION_14])
def test_scribbles_cover_the_same_area_on_finer_pixels(strategy):
    disc = np.hypot(*np.mgrid[-20:21, -20:21])[None] <= 20
    assert 25 < scribble_lesions(Region.of(disc), strategy, seed=0, pixel_mm=0.5).voxels * 0.5**2 <= 36


@pytest.fixture(scope="module")
def real_lesions(shared):
    cases = read_picai_labels(shared / "data/picai_labels").values()
    masks = [read_mask(case.lesion_mask) for case in cases if case.positive and "resampled" in str(case.lesion_mask)]
    assert len(masks) == 220
    return [mask.on(working_grid(mask.geometry)) for mask in masks]


def test_coverage_of_real_lesions_is_the_papers(real_lesions):
    printed = {"random-valid": 14, "center-distance": 14, "random-distance": 16.5, "erosion-10": 10, "erosion-14": 14}
    total = sum(lesions.voxels for lesions in real_lesions)
    found = {
        name: 100
        * sum(scribble_lesions(each, Strategy(name), seed=n).voxels for n, each in enumerate(real_lesions))
        / total
        for name in printed
    }
    assert found == pytest.approx(printed, abs=1)
