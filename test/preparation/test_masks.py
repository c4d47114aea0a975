import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from cspca.errors import InputError
from cspca.imaging.components import components
from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image
from cspca.imaging.working import WorkingExam, working_grid
from cspca_training.dataset import Annotation, GlandSource
from cspca_training.labels.annotation import annotate
from cspca_training.labels.labelling import CaseLabels, Unlabelled
from cspca_training.labels.legend import Legend
from cspca_training.labels.masks import mask_files

TILT = tuple(Rotation.from_euler("x", 17, degrees=True).as_matrix().ravel())
T2W = Geometry((480, 64, 8), (0.5, 0.5, 3.0), (-100.0, 31.0, -40.0), TILT)
"""240 mm across, so that its ends lie outside the working grid."""
EXAM = WorkingExam(channels=None, scales=(), grid=working_grid(T2W), native=T2W)
LESION = np.s_[3:5, 20:36, 220:240]


def volume(*blocks, value=1, dtype=np.uint8):
    voxels = np.zeros(T2W.shape, dtype)
    for block in blocks:
        voxels[block] = value
    return voxels


@pytest.fixture
def write(tmp_path):
    def write(image, name="mask.nii.gz"):
        sitk.WriteImage(image if isinstance(image, sitk.Image) else to_image(image, T2W), tmp_path / name)
        return tmp_path / name

    return write


def annotated(**labels):
    return annotate(CaseLabels(patient="p", **labels), Legend(), EXAM)


def assert_is_the_lesion(found):
    assert found.annotation is Annotation.MASK and not found.notes
    assert np.array_equal(found.truth.lesion.dense(T2W.shape), volume(LESION))
    assert (found.labels.lesion.box.start, found.labels.lesion.voxels) == ((3, 90, 86), 2 * 8 * 10)
    assert np.flatnonzero(~found.labels.lesion_free).tolist() == [3, 4]


@pytest.mark.parametrize(("value", "dtype"), [(1, np.uint8), (3, np.int32), (2, np.uint16), (5, np.float64)])
def test_any_mask_value_is_a_lesion(value, dtype, write):
    assert_is_the_lesion(annotated(lesion_mask=write(volume(LESION, value=value, dtype=dtype))))


def test_a_lesion_of_two_grades_is_one_lesion(write):
    voxels = volume(LESION, value=2)
    voxels[4] *= 2
    assert_is_the_lesion(annotated(lesion_mask=write(voxels)))


@pytest.mark.parametrize(
    "regrid",
    [
        lambda image: sitk.DICOMOrient(image, "RAI"),
        lambda image: sitk.PermuteAxes(image, [2, 0, 1]),
        lambda image: image[200:260, 10:50, 2:6],
        lambda image: sitk.Expand(image, [2, 2, 1], sitk.sitkNearestNeighbor),
    ],
    ids=["flipped", "permuted", "cropped", "finer"],
)
def test_a_mask_on_another_grid_is_resampled_by_geometry(regrid, write):
    assert_is_the_lesion(annotated(lesion_mask=write(regrid(to_image(volume(LESION), T2W)))))


def test_an_empty_mask_is_negative(write):
    found = annotated(lesion_mask=write(volume()))
    assert found.annotation is Annotation.NEGATIVE and found.labels.lesion_free.all()


def test_no_mask_or_an_empty_one_of_a_positive_case_is_unlabelled(write):
    with pytest.raises(Unlabelled, match="no lesion mask"):
        annotated()
    with pytest.raises(Unlabelled, match="listed as positive"):
        annotated(lesion_mask=write(volume()), positive=True)


def test_a_lesion_in_a_negative_case_is_refused(write):
    with pytest.raises(InputError, match="listed as negative"):
        annotated(lesion_mask=write(volume(LESION)), positive=False)


def test_a_lesion_that_shrinks_below_a_voxel_is_kept_and_reported(write):
    found = annotated(lesion_mask=write(volume(LESION, np.s_[6, 50, 300])))
    assert [lesion.voxels for lesion in components(found.labels.lesion)] == [160, 1]
    assert len(components(found.truth.lesion)) == 2
    assert "shrinks below one working voxel" in found.notes[0]


def test_a_lesion_that_is_cropped_away_is_reported_and_stays_in_the_truth(write):
    found = annotated(lesion_mask=write(volume(np.s_[3, 20:30, 5:15])))
    assert found.annotation is Annotation.MASK
    assert (found.labels.lesion.voxels, found.truth.lesion.voxels) == (0, 100)
    assert "outside the working grid" in found.notes[0]


@pytest.mark.parametrize("kind", ["lesion_mask", "gland_mask"])
def test_a_mask_from_elsewhere_is_refused(kind, write):
    image = to_image(volume(LESION), T2W)
    image.SetOrigin((0, 0, 500))
    with pytest.raises(InputError, match=r"far\.mha marks nothing inside the T2"):
        annotated(**{"lesion_mask": write(volume()), kind: write(image, "far.mha")})


def test_a_probability_map_is_refused(write):
    with pytest.raises(InputError, match="probabilities"):
        annotated(lesion_mask=write(volume(LESION, value=0.3, dtype=np.float32)))


def test_an_empty_gland_mask_is_no_gland_mask(write):
    assert annotated(lesion_mask=write(volume()), gland_mask=write(volume())).gland_source is GlandSource.MODEL


def test_two_masks_for_one_case_are_refused(write, tmp_path):
    write(volume(), "a.nii.gz"), write(volume(), "a.mha")
    with pytest.raises(InputError, match="two masks for one case"):
        mask_files(tmp_path)
