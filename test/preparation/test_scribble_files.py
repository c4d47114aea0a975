import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from cspca.errors import InputError
from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image
from cspca.imaging.working import working_grid
from cspca_training.dataset import Annotation, GlandSource
from cspca_training.labels.drawing import ScanGrids
from cspca_training.labels.labelling import Unlabelled
from cspca_training.labels.legend import Legend, Meaning
from cspca_training.labels.scribble_files import read_scribbles, scribble_files
from scribble_builder import (
    FORMS,
    read_back,
    write_fcsv,
    write_form,
    write_label_map,
    write_markups,
    write_segmentation,
)

TILT = tuple(Rotation.from_euler("xz", [17, 4], degrees=True).as_matrix().ravel())
T2W = Geometry((96, 90, 10), (0.3, 0.3, 3.6), (20.0, 31.0, -40.0), TILT)


def strokes(grid=T2W):
    """Strokes one pixel wide, and a lone pixel."""
    lesion, gland = np.zeros((2, *grid.shape), bool)
    lesion[4, range(20, 40), range(30, 50)] = lesion[7, 61, 12] = True
    gland[3, 70, 10:60] = True
    return {"lesion": lesion, "gland": gland}


def annotated(*paths, native=T2W, meanings=("1=lesion", "2=gland"), **labels):
    return read_back(native, scribbles=paths, meanings=meanings, **labels)


def voxels(region):
    return set(map(tuple, np.argwhere(region.mask) + region.box.start))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_lands_on_the_same_voxels(form, tmp_path):
    marks = strokes()
    found = annotated(write_form(form, tmp_path, "case", marks, T2W))
    expected = annotated(write_form("itk-snap", tmp_path, "expected", marks, T2W))
    assert np.array_equal(found.truth.lesion.dense(T2W.shape), marks["lesion"])
    assert voxels(found.labels.lesion) == voxels(expected.labels.lesion)
    assert voxels(found.labels.gland) == voxels(expected.labels.gland)
    assert (found.annotation, found.gland_source) == (Annotation.SCRIBBLES, GlandSource.SCRIBBLES)
    assert not found.truth.gland.voxels


@pytest.mark.parametrize("spacing", [(0.23, 0.23, 2.2), (0.3, 0.3, 3.6), (0.5, 0.5, 3.0), (0.78, 0.78, 5.0)])
def test_thin_strokes_survive_resampling_and_stay_in_place(spacing, tmp_path):
    native = Geometry(T2W.size, spacing, T2W.origin, TILT)
    marks, grid = strokes(native), working_grid(native)
    lesion = annotated(write_form("itk-snap", tmp_path, "case", marks, native), native=native).labels.lesion
    drawn = grid.to_indices(native.to_patient(np.argwhere(marks["lesion"])))
    distances = np.abs(drawn[:, None] - np.array(list(voxels(lesion)))).max(axis=-1)
    assert distances.min(axis=1).max() <= 0.501, "a drawn pixel is in no marked voxel"
    assert distances.min(axis=0).max() <= max(0.501, spacing[2] / 6), "a voxel is marked where nothing was drawn"


def test_a_stroke_drawn_on_the_coarse_adc_fills_its_pixels(tmp_path):
    adc = Geometry((12, 12, 10), (2.1, 2.1, 3.6), tuple(T2W.to_patient((0, 3, 3))), TILT)
    mask = np.zeros(adc.shape, bool)
    mask[5, 4, 3:6] = True
    lesion = annotated(write_form("itk-snap", tmp_path, "case", {"lesion": mask}, adc)).truth.lesion
    assert lesion.box.start == (5, 28, 21)
    assert lesion.mask.shape == (1, 7, 21) and lesion.mask.mean() > 0.8


def test_overlapping_segments_keep_their_own_voxels(tmp_path):
    marks = strokes()
    marks["gland"][4, 10:50, 20:60] = True
    write_segmentation(path := tmp_path / "case.seg.nrrd", marks, T2W)
    found = read_scribbles([path], Legend(), ScanGrids(T2W))
    assert np.array_equal(found.lesion.dense(T2W.shape), marks["lesion"])
    assert np.array_equal(found.gland.dense(T2W.shape), marks["gland"])


@pytest.mark.parametrize("form", ["segmentation", "segmentation, layered"])
def test_a_segmentation_cropped_to_one_slice(form, tmp_path):
    marks = {"Tumour 1": strokes()["gland"], "never drawn": np.zeros(T2W.shape, bool)}
    found = read_scribbles([write_form(form, tmp_path, "case", marks, T2W)], Legend(), ScanGrids(T2W))
    assert np.array_equal(found.lesion.dense(T2W.shape), marks["Tumour 1"])


def test_skipped_slices_of_a_positive_exam_are_unknown(tmp_path):
    found = annotated(write_form("itk-snap", tmp_path, "case", strokes(), T2W))
    assert found.labels.lesion_free.tolist() == [False] * 12


@pytest.mark.parametrize("form", ["itk-snap", "segmentation", "markups, LPS"])
@pytest.mark.parametrize("gland", [strokes()["gland"], np.zeros(T2W.shape, bool)], ids=["gland only", "empty"])
def test_only_a_diagnosis_makes_a_file_without_lesions_negative(form, gland, tmp_path):
    path = write_form(form, tmp_path, "case", {"lesion": np.zeros_like(gland), "gland": gland}, T2W)
    with pytest.raises(Unlabelled, match="give the case's diagnosis"):
        annotated(path)
    negative = annotated(path, positive=False)
    assert negative.annotation is Annotation.NEGATIVE and negative.labels.lesion_free.all()
    assert negative.gland_source is (GlandSource.SCRIBBLES if gland.any() else GlandSource.MODEL)


def test_lesion_scribbles_in_a_negative_exam_are_refused(tmp_path):
    with pytest.raises(InputError, match="listed as negative"):
        annotated(write_form("itk-snap", tmp_path, "case", strokes(), T2W), positive=False)


def test_points_in_the_wrong_space_are_refused(tmp_path):
    write_markups(path := tmp_path / "case.mrk.json", strokes(), T2W, space="RAS")
    path.write_text(path.read_text().replace("RAS", "LPS"))
    with pytest.raises(InputError, match="outside the T2"):
        annotated(path)


@pytest.mark.parametrize(
    ("name", "write", "change", "cause"),
    [
        ("a.mrk.json", write_markups, ("Fiducial", "ClosedCurve"), "holds a ClosedCurve"),
        ("a.mrk.json", write_markups, ("}", ""), "malformed"),
        ("a.fcsv", write_fcsv, ("= LPS", "= IJK"), "neither RAS nor LPS"),
        ("a.fcsv", write_fcsv, (",", ";"), "too few values"),
    ],
)
def test_unusable_point_lists_are_refused_with_their_cause(name, write, change, cause, tmp_path):
    write(path := tmp_path / name, strokes(), T2W)
    path.write_text(path.read_text().replace(*change))
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        annotated(path)


def test_a_scan_among_the_scribbles_is_refused(tmp_path):
    scan = np.random.default_rng(0).integers(0, 900, T2W.shape, dtype=np.uint16)
    sitk.WriteImage(to_image(scan, T2W), path := tmp_path / "case.mha")
    with pytest.raises(InputError, match="holds intensities"):
        annotated(path, meanings=["*=lesion"])


def test_a_number_has_no_meaning_until_it_is_given_one(tmp_path):
    write_label_map(path := tmp_path / "case.nii.gz", strokes(), T2W)
    with pytest.raises(InputError, match="--map '2=lesion'"):
        annotated(path, meanings=["1=lesion"])
    found = read_scribbles([path], Legend.parse(["1=ignore", "2=lesion"]), ScanGrids(T2W))
    assert np.array_equal(found.lesion.dense(T2W.shape), strokes()["gland"])
    assert not found.gland.voxels


@pytest.mark.parametrize(
    ("label", "entries", "meaning"),
    [
        ("Lesion 2", [], Meaning.LESION),
        ("prostate_1-12", [], Meaning.GLAND),
        ("F-12", ["f=lesion"], Meaning.LESION),
        ("Segment_2", ["Segment=lesion", "Segment_2 = Gland"], Meaning.GLAND),
        ("lesion", ["lesion=ignore"], Meaning.IGNORE),
        ("gland", ["*=lesion"], Meaning.GLAND),
        ("12", ["1=lesion", "*=ignore"], Meaning.IGNORE),
        ("benign lesion", ["*=ignore"], Meaning.BENIGN),
        ("F_1-1", ["F=lesion", "F_1=gland"], Meaning.GLAND),
        ("F-1", ["F=lesion", "F_1=gland"], Meaning.LESION),
        ("F_1-1", ["F=lesion"], None),
        ("L2-3", ["L=lesion", "L2=gland"], Meaning.GLAND),
        ("lesion_1-1", ["lesion=ignore"], Meaning.IGNORE),
    ],
)
def test_meanings(label, entries, meaning):
    assert Legend.parse(entries).meaning(label) is meaning


def test_the_suggested_mapping_covers_a_whole_point_list(tmp_path):
    write_markups(path := tmp_path / "F_1.mrk.json", {"F_1": strokes()["gland"]}, T2W)
    with pytest.raises(InputError, match="--map 'F_1=lesion'"):
        annotated(path, meanings=["F=lesion"])


@pytest.mark.parametrize("entries", [["lesion"], ["lesion=1"], ["1=lesion", "1=gland"]])
def test_a_faulty_mapping_is_refused(entries):
    with pytest.raises(InputError, match="--map"):
        Legend.parse(entries)


def test_files_belong_to_the_case_that_names_them_or_their_folder(tmp_path):
    names = ["a.b.SEG.nrrd", "c.nii.gz", "c.mrk.json", "d/F.fcsv", "._c.mrk.json", "d/notes.txt", ".trash/e.fcsv"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = {case: [path.name for path in paths] for case, paths in scribble_files(tmp_path).items()}
    assert found == {"a.b": ["a.b.SEG.nrrd"], "c": ["c.mrk.json", "c.nii.gz"], "d": ["F.fcsv"]}
