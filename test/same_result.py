"""What it means for two forms of one exam to give the same result, on whatever grids they come."""

import numpy as np

from cspca.resampling import resample_region


def overlap(lesion, other):
    """The intersection over union of two lesions in patient space, counted on the first one's grid."""
    moved = resample_region(other.region, other.geometry, lesion.geometry)
    both = np.count_nonzero(lesion.region.mask & moved.within(lesion.region.box)) if moved.voxels else 0
    return both / (lesion.region.voxels + moved.voxels - both)


def assert_same(prediction, expected, *, tolerance=0.02):
    """The top candidate, and each that scores 0.3 or more, has a twin with an IoU of 0.7 and nearly its score."""
    assert expected.lesions, "the exam has no detection, so any two results would agree"
    assert prediction.lesions, "nothing was detected"
    for ours, theirs in ((prediction, expected), (expected, prediction)):
        for lesion in [ours.lesions[0], *(each for each in ours.lesions[1:] if each.score >= 0.3)]:
            twin = max(theirs.lesions, key=lambda other: overlap(lesion, other))
            assert overlap(lesion, twin) >= 0.7, f"the lesion at {lesion.position_mm}: IoU {overlap(lesion, twin):.2f}"
            assert abs(lesion.score - twin.score) <= tolerance, f"scores {lesion.score:.3f} and {twin.score:.3f}"
    assert abs(prediction.likelihood - expected.likelihood) <= tolerance, (prediction.likelihood, expected.likelihood)
