import json

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from cspca.errors import InputError
from cspca.imaging.components import components
from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image
from cspca_training.dataset import Annotation, GlandSource
from cspca_training.labels.labelling import CaseLabels, Unlabelled
from cspca_training.labels.masks import mask_files, read_lesion_mask
from scribble_builder import read_back, write_segmentation

TILT = tuple(Rotation.from_euler("x", 17, degrees=True).as_matrix().ravel())
T2W = Geometry((480, 64, 8), (0.5, 0.5, 3.0), (-100.0, 31.0, -40.0), TILT)
"""240 mm across, so that its ends lie outside the working grid."""
LESION = np.s_[3:5, 20:36, 220:240]
GLAND = np.s_[1:7, 4:60, 190:290]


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
    return read_back(T2W, **labels)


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


def test_a_case_with_no_mask_and_no_diagnosis_is_unlabelled():
    with pytest.raises(Unlabelled, match="no lesion mask"):
        annotated()


def test_a_positive_case_with_no_lesion_in_its_mask_is_never_negative(write):
    empty = write(volume())
    for found in (annotated(positive=True), annotated(lesion_mask=empty, positive=True)):
        assert found.annotation is Annotation.POSITIVE and not found.labels.lesion_free.any()
    with pytest.raises(Unlabelled, match="listed as positive"):
        read_lesion_mask(CaseLabels(patient="p", lesion_mask=empty, positive=True))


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


def anatomy():
    """The gland as 1, with the lesion as 2."""
    return np.maximum(volume(GLAND), volume(LESION, value=2))


@pytest.mark.parametrize(
    "labels",
    [
        {"background": 0, "peripheral_zone": 1, "lesion": 2},
        {"0": "background", "1": "PZ", "2": "Tumour"},
        {"background": 0, "prostate": [1, 2], "csPCa": 2},
    ],
    ids=["nnU-Net 2", "nnU-Net 1", "regions"],
)
def test_a_tasks_class_names_count(labels, write, tmp_path):
    (tmp_path / "labelsTr").mkdir()
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    assert_is_the_lesion(annotated(lesion_mask=write(anatomy(), "labelsTr/a.nii.gz")))
    assert annotated(lesion_mask=write(volume(GLAND), "labelsTr/b.nii.gz")).annotation is Annotation.NEGATIVE


def test_anatomy_with_no_name_is_refused_until_it_is_mapped(write):
    path = write(anatomy())
    with pytest.raises(InputError, match=r"anatomy too.*--map 1=gland --map 2=lesion"):
        read_lesion_mask(CaseLabels(patient="p", lesion_mask=path))
    found = annotated(lesion_mask=path, meanings=["1=gland", "2=lesion"])
    assert_is_the_lesion(found)
    assert np.array_equal(found.truth.gland.dense(T2W.shape), volume(GLAND))


@pytest.mark.parametrize("layered", [True, False])
@pytest.mark.parametrize("names", [("prostate", "lesion"), ("Whole gland", "Tumor_1")])
def test_a_slicer_masks_own_names_count(names, layered, tmp_path):
    segments = dict(zip(names, (volume(GLAND) > 0, volume(LESION) > 0), strict=True))
    write_segmentation(path := tmp_path / "mask.seg.nrrd", segments, T2W, layered=layered)
    found = annotated(lesion_mask=path)
    assert_is_the_lesion(found)
    assert found.gland_source is GlandSource.MASK and found.truth.gland.voxels == volume(GLAND).sum()


def test_unknown_names_are_lesions_only_where_they_are_all_alike(tmp_path):
    path, halves = tmp_path / "mask.seg.nrrd", [volume((z, *LESION[1:])) > 0 for z in (3, 4)]
    write_segmentation(path, dict(zip(["Segment_1", "Segment_2"], halves, strict=True)), T2W)
    assert_is_the_lesion(annotated(lesion_mask=path))
    for names in (["lesion", "urethra"], ["target", "urethra"], ["prostate", "Segment_2"]):
        write_segmentation(path, dict(zip(names, halves, strict=True)), T2W)
        with pytest.raises(InputError, match="meaning is unknown"):
            annotated(lesion_mask=path)


def test_a_file_of_anatomy_alone_does_not_make_a_case_negative(tmp_path):
    write_segmentation(path := tmp_path / "mask.seg.nrrd", {"prostate": volume(GLAND) > 0}, T2W)
    with pytest.raises(Unlabelled, match="no lesion class"):
        annotated(lesion_mask=path)
    assert annotated(lesion_mask=path, positive=False).annotation is Annotation.NEGATIVE


@pytest.mark.parametrize(
    "direction", [(1, 0, 0, 0, 1, 0, 0, 0, 1), (-1, 0, 0, 0, -1, 0, 0, 0, 1)], ids=["ITK", "nibabel"]
)
def test_a_mask_from_a_bare_array_is_matched_by_its_shape(direction, write):
    image = sitk.GetImageFromArray(volume(LESION))
    image.SetDirection(direction)
    assert_is_the_lesion(annotated(lesion_mask=write(image)))
    with pytest.raises(InputError, match="has no geometry"):
        annotated(lesion_mask=write(image[:300]))


def test_a_mask_that_was_drawn_on_the_adc_moves_with_it(write):
    shift = tuple(T2W.axes @ (-4, 0, 0))
    displaced = to_image(volume(np.s_[3:5, 20:36, 228:248]), T2W)
    on_adc = write(displaced[100:400], "adc.nii.gz")
    adc = Geometry.of(displaced[100:400])
    assert_is_the_lesion(annotated(lesion_mask=on_adc, diffusion=(adc,), shift_mm=shift))
    assert_is_the_lesion(annotated(lesion_mask=write(displaced), lesions_on_adc=True, shift_mm=shift))
    assert_is_the_lesion(annotated(lesion_mask=write(volume(LESION)), diffusion=(T2W,), shift_mm=shift))


def test_a_mask_and_scribbles_are_both_kept(write):
    inside, outside = np.s_[3, 28, 224:230], np.s_[6, 50, 300]
    scribbles = write(volume(inside, outside), "scribbles.nii.gz")
    found = annotated(lesion_mask=write(volume(LESION)), scribbles=(scribbles,), meanings=["1=lesion"])
    assert found.annotation is Annotation.MASK
    assert np.array_equal(found.truth.lesion.dense(T2W.shape), volume(LESION))
    assert [part.voxels for part in components(found.labels.scribbles)] == [3, 1]
    assert [part.voxels for part in components(found.labels.lesion)] == [160, 1]
    assert "outside the lesion mask" in found.notes[0]
