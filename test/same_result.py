"""What it means for two forms of one exam to give the same result, on whatever grids they come."""

import numpy as np

from cspca.challenge.submission import SCORE_TOLERANCE, Submission
from cspca.imaging.resampling import resample, resample_region


def overlap(lesion, other):
    """The intersection over union of two lesions in patient space, counted on the first one's grid."""
    moved = resample_region(other.region, other.geometry, lesion.geometry)
    both = np.count_nonzero(lesion.region.mask & moved.within(lesion.region.box)) if moved.voxels else 0
    return both / (lesion.region.voxels + moved.voxels - both)


def assert_same(prediction, expected, *, tolerance=SCORE_TOLERANCE):
    """Apply `Submission`'s rule on each one's grid, so that a lesion beyond the other's grid counts too."""
    assert expected.lesions, "the exam has no detection, so any two results would agree"
    for grid in {prediction.geometry, expected.geometry}:
        ours, theirs = (
            Submission(resample(each.detection_map(), grid, nearest=True), each.likelihood)
            for each in (prediction, expected)
        )
        differences = ours.differences(theirs, tolerance=tolerance)
        assert not differences, differences
