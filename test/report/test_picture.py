"""The scene and the picture."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageColor
from scipy import ndimage
from scipy.spatial.transform import Rotation

from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image
from cspca.imaging.scans import Scan
from cspca.writers.report.panels import PANEL, panel_row
from cspca.writers.report.picture import picture_png
from cspca.writers.report.scene import Scene, lesion_colour
from cspca.writers.report.slice_names import MISSING, slice_names
from dicom_builder import T2W, enhanced, series
from findings import LEFT_BEHIND, findings, negative, with_threshold, without_gland


@st.composite
def grids(draw):
    """Axial scans of any tilt, spacing and origin, with their axes stored in any order and sense."""
    order = list(draw(st.permutations(range(3))))
    signs = draw(st.tuples(*[st.sampled_from([-1, 1])] * 3))
    tilt = Rotation.from_euler("xy", [draw(st.integers(-30, 30)), draw(st.integers(-8, 8))], degrees=True).as_matrix()
    spacing = np.array([draw(st.floats(0.8, 1.2)), draw(st.floats(0.8, 1.2)), draw(st.floats(2.2, 4))])
    size = np.round([70, 66, 48] / spacing).astype(int)
    origin = draw(st.tuples(*[st.floats(-300, 300)] * 3))
    direction = (tilt * signs)[:, order].ravel().tolist()
    return Geometry(tuple(size[order].tolist()), tuple(spacing[order].tolist()), origin, tuple(direction))


def coloured(pixels, number):
    return (np.abs(pixels[..., :3].astype(int) - ImageColor.getrgb(lesion_colour(number))) < 30).all(axis=-1)


@settings(max_examples=12)
@given(grids())
def test_any_grid_shows_a_lesion_on_its_own_voxels_with_the_patients_left_on_the_right(grid):
    _, prediction = findings(grid)
    scene, native = Scene.of(prediction), prediction.lesions[0].region
    lesion = scene.lesions[0]
    shown = grid.to_indices(scene.grid.to_patient(np.argwhere(lesion.mask) + lesion.box.start))
    assert np.abs(shown - shown.round()).max() < 1e-6
    assert np.array_equal(np.unique(shown.round(), axis=0), np.argwhere(native.mask) + native.box.start)

    row = np.array(panel_row(scene, lesion.widest_slice, {1: lesion}))
    for panel in np.array_split(row, 2, axis=1):
        inside = ndimage.binary_erosion(ndimage.binary_fill_holes(coloured(panel, 1)), iterations=7)
        down, right = (np.array(ndimage.center_of_mass(inside)) / PANEL - 0.5) * 90
        assert (right, down) == pytest.approx(LEFT_BEHIND[:2], abs=3)
        assert panel[inside].mean() + 30 < panel[PANEL // 2, PANEL // 2].mean()


def test_the_picture_has_a_row_and_an_outline_only_for_suspicious_lesions(prediction):
    thresholds = [with_threshold(prediction, score) for score in (0.25, 0.5, 0.9)]
    versions = [*thresholds, negative(prediction), without_gland(prediction)]
    pictures = [np.array(Image.open(BytesIO(picture_png(version)))) for version in versions]
    assert [picture.shape[1] // PANEL for picture in pictures] == [3] * 5
    assert [len(picture) // PANEL for picture in pictures] == [2, 1, 1, 1, 1]
    assert [coloured(picture, 1).sum() > 200 for picture in pictures] == [True, True, False, False, False]
    assert [coloured(picture, 2).sum() > 200 for picture in pictures[:4]] == [True, False, False, False]


def test_the_view_gives_no_lesion_away(prediction):
    assert Scene.of(prediction).grid == Scene.of(negative(prediction)).grid


def test_voxels_that_are_not_numbers_leave_the_rest_visible(prediction):
    voxels = sitk.GetArrayFromImage(prediction.exam.t2w)
    voxels[5, 30:33, 30:36] = [np.nan, np.inf, -np.inf] * 2
    spoilt = replace(prediction, exam=replace(prediction.exam, t2w=to_image(voxels, prediction.geometry)))
    clean, shown = (Scene.of(version).scans[Scan.T2W].levels for version in (prediction, spoilt))
    assert 0 < (clean != shown).sum() <= 18


def test_slices_have_the_scanners_numbers_whichever_way_it_counted(prediction):
    grid = prediction.geometry
    datasets = series(prediction.exam.t2w, T2W, number=4)
    for dataset, number in zip(datasets, range(40, 0, -2), strict=False):
        dataset.InstanceNumber = number
    view = Scene.of(prediction).grid
    assert slice_names(view, grid, [enhanced(datasets[::-1])])[0] == "series 4, frame 11"
    del datasets[1]
    assert slice_names(view, grid, datasets)[:3] == ["series 4, image 40", MISSING, "series 4, image 36"]
    head_first = Geometry.of(prediction.exam.t2w[:, :, ::-1])
    assert slice_names(view, head_first, ())[:2] == ["slice 11 of 11", "slice 10 of 11"]
