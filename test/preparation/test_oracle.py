"""Resampling against picai_prep, on input where picai_prep is right: float scans that share one grid."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from cspca.imaging.exam import Exam
from cspca.imaging.geometry import Geometry, Region
from cspca.imaging.resampling import to_image
from cspca.imaging.working import SPACING
from cspca.pipeline.grid import to_working_grid
from cspca.system.quiet import import_quietly
from cspca_training.labels.drawing import Drawing


def ramps_and_ball(grid):
    """Smooth waves along every axis, so that half a voxel's shift shows but the interpolator does not."""
    offsets = np.moveaxis(np.indices(grid.shape), 0, -1) * grid.spacing[::-1]
    waves = 1500 + 300 * np.sin(offsets / [18, 9, 7]).sum(axis=-1)
    return waves.astype(np.float32), np.linalg.norm(offsets - [21, 25, 33], axis=-1) < 9


@pytest.mark.parametrize("spacing", [(0.5, 0.5, 3.0), (0.3, 0.3, 3.6), (0.78, 0.78, 2.2)])
def test_scans_and_masks_agree_with_picai_prep(spacing):
    peer = import_quietly("picai_prep.preprocessing")
    tilt = tuple(Rotation.from_euler("xz", [20, 5], degrees=True).as_matrix().ravel())
    native = Geometry(tuple(round(n) for n in np.divide((60, 60, 48), spacing)), spacing, (-30.0, 12.0, 40.0), tilt)
    waves, ball = ramps_and_ball(native)
    scan = to_image(waves, native)
    sample = peer.Sample(
        scans=[scan], lbl=to_image(ball, native), settings=peer.PreprocessingSettings(spacing=SPACING[::-1])
    )
    sample.preprocess()
    theirs, their_grid = peer.sitk.GetArrayFromImage(sample.scans[0]), Geometry.of(sample.scans[0])

    ours = to_working_grid(Exam(t2w=scan, adc=scan))
    assert np.allclose(ours.grid.spacing, their_grid.spacing) and np.allclose(ours.grid.axes, their_grid.axes)
    # picai_prep keeps a scan's first voxel where we keep its centre, so the grids differ by part of a voxel.
    inner = np.moveaxis(np.indices(their_grid.shape), 0, -1)[2:-2, 3:-3, 3:-3]
    at = np.moveaxis(ours.grid.to_indices(their_grid.to_patient(inner)), -1, 0)
    for channel in (0, 1):
        values = ndimage.map_coordinates(ours.channels[channel].astype(float) * ours.scales[channel], at, order=1)
        assert np.abs(values - theirs[2:-2, 3:-3, 3:-3]).max() < 8, "half a voxel's shift would give over 16"

    our_ball = Drawing(Region.of(ball), native).on(ours.grid)
    their_ball = Region.of(peer.sitk.GetArrayFromImage(sample.lbl) > 0)
    assert our_ball.voxels == pytest.approx(their_ball.voxels, rel=0.08)
    assert np.abs(ours.grid.to_patient(our_ball.centroid) - their_grid.to_patient(their_ball.centroid)).max() < 0.75
