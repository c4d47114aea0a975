import numpy as np
import SimpleITK as sitk
from hypothesis import given, strategies
from scipy.spatial.transform import Rotation

from cspca.imaging.geometry import Box, Geometry, Region

seeds = strategies.integers(0, 10_000)


@given(seeds)
def test_points_agree_with_itk(seed):
    random, image = np.random.default_rng(seed), sitk.Image(4, 5, 6, sitk.sitkUInt8)
    image.SetSpacing(random.uniform(0.2, 5, 3))
    image.SetOrigin(random.uniform(-200, 200, 3))
    image.SetDirection(Rotation.random(rng=random).as_matrix().ravel())
    index, geometry = random.uniform(-5, 10, 3), Geometry.of(image)
    point = image.TransformContinuousIndexToPhysicalPoint(index[::-1])
    np.testing.assert_allclose(geometry.to_patient(index), point)
    np.testing.assert_allclose(geometry.to_indices(point), index)


@given(seeds)
def test_a_cut_is_a_slice_of_the_padded_array(seed):
    random = np.random.default_rng(seed)
    array, start = random.random((2, 4, 5, 6)), random.integers(-8, 8, 3)
    box = Box.between(start, start + random.integers(0, 10, 3))
    padded = np.pad(array, [(0, 0)] + [(20, 20)] * 3)
    np.testing.assert_array_equal(box.cut(array), padded[:, *box.shifted(20).slices])


@given(seeds)
def test_a_region_is_its_mask(seed):
    mask = np.random.default_rng(seed).random((4, 5, 6)) > 0.98
    np.testing.assert_array_equal(Region.of(mask).dense(mask.shape), mask)
