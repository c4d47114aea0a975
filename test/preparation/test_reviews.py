import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from cspca.errors import InputError
from cspca.imaging.geometry import Geometry, Region
from cspca.imaging.resampling import resample_region, to_image
from cspca.imaging.scans import Scan
from cspca.review.marks import Accepted, Marks, Rejected, ReviewedExam, ReviewStatus, Stroke, marks_path
from cspca.system.storage import write_json
from cspca.writers.report.extent import Extent
from cspca_training.dataset import Annotation
from cspca_training.labels.labelling import Unlabelled
from cspca_training.preparation.exclusions import Reason
from cspca_training.preparation.inputs import find_inputs
from scribble_builder import read_back

TILT = tuple(Rotation.from_euler("xz", [25, 9], degrees=True).as_matrix().ravel().tolist())
T2W = Geometry((96, 90, 10), (0.5, 0.5, 3.6), (20.0, 31.0, -40.0), TILT)
HASH = "0123456789abcdef" * 2
STROKE, CORE, CANDIDATE, REJECTED = (
    np.s_[2, 20, 10:31],
    np.s_[5, 60:63, 50:53],
    np.s_[4:7, 55:70, 45:60],
    np.s_[8, 8:20, 70:82],
)


def mask(*blocks):
    voxels = np.zeros(T2W.shape, bool)
    for block in blocks:
        voxels[block] = True
    return voxels


def extent(block):
    return Extent.of(Region.of(mask(block)), T2W)


def write_marks(results, status, *, case="case", voxel_hash=HASH):
    marks = {"r": Rejected(proposed_by="m", score=0.4, extent=extent(REJECTED))}
    if status is not ReviewStatus.CLEAR:
        ends = T2W.to_patient([(2, 20, 10), (2, 20, 30)]).tolist()
        marks["s"] = Stroke(scan=Scan.ADC, points_mm=tuple(map(tuple, ends)))
        marks["a"] = Accepted(proposed_by="m", score=0.8, extent=extent(CANDIDATE), core=extent(CORE))
    exam = ReviewedExam(case=case, voxel_hash=voxel_hash, centre_mm=tuple(T2W.centre.tolist()))
    path = marks_path(results, case, voxel_hash)
    write_json(path, Marks(exam=exam, status=status, candidates_hidden=False, marks=marks))
    return path


@pytest.mark.parametrize("orientation", ["LPS", "RAI", "SPL"])
def test_marks_land_on_their_voxels_however_an_oblique_scan_is_stored(orientation, tmp_path):
    def stored(voxels):
        return sitk.DICOMOrient(to_image(voxels, T2W), orientation)

    t2w = Geometry.of(stored(mask()))
    found = read_back(t2w, reviews=(write_marks(tmp_path, ReviewStatus.POSITIVE),), voxel_hash=HASH)
    assert (found.annotation, found.scribbles.proposed) == (Annotation.SCRIBBLES, 1)
    assert np.array_equal(found.truth.lesion.dense(t2w.shape), sitk.GetArrayFromImage(stored(mask(STROKE, CORE))))
    assert np.array_equal(resample_region(found.scribbles.benign, t2w, T2W).dense(T2W.shape), mask(REJECTED))
    assert found.labels.benign.voxels >= 36 and not found.labels.lesion_free.any()


def test_a_clear_exam_is_negative_unless_its_biopsy_is_positive(tmp_path):
    reviews = (write_marks(tmp_path, ReviewStatus.CLEAR),)
    clear = read_back(T2W, reviews=reviews, voxel_hash=HASH)
    assert clear.annotation is Annotation.NEGATIVE and clear.labels.benign.voxels
    assert read_back(T2W, reviews=reviews, voxel_hash=HASH, positive=True).annotation is Annotation.POSITIVE


def test_marks_serve_only_the_exam_that_they_were_made_on(tmp_path):
    others = write_marks(tmp_path, ReviewStatus.POSITIVE, voxel_hash="f" * 32)
    with pytest.raises(Unlabelled, match=r"made on other scans.*the same --series"):
        read_back(T2W, reviews=(others,), voxel_hash=HASH)
    own = write_marks(tmp_path, ReviewStatus.CLEAR)
    assert read_back(T2W, reviews=(others, own), voxel_hash=HASH).annotation is Annotation.NEGATIVE
    moved = Geometry(T2W.size, T2W.spacing, (25.0, 31.0, -40.0), TILT)
    with pytest.raises(Unlabelled, match=r"made on other scans.*the same --series"):
        read_back(moved, reviews=(own,), voxel_hash=HASH)


def test_only_finished_reviews_label_an_exam(tmp_path, place_exam):
    for status in ReviewStatus:
        place_exam(tmp_path / "exams", f"{status}.1")
        write_marks(tmp_path / "results", status, case=f"{status}.1")
    place_exam(tmp_path / "exams", "unseen"), place_exam(tmp_path / "exams", "damaged")
    write_marks(tmp_path / "results", ReviewStatus.CLEAR, case="damaged").write_text("{")
    found = find_inputs(tmp_path / "exams", labels=[tmp_path / "results"])
    assert {case.name: getattr(case, "reason", None) for case in found} == {
        "clear.1": None,
        "positive.1": None,
        "skipped.1": Reason.UNLABELLED,
        "unfinished.1": Reason.UNLABELLED,
        "unseen": Reason.UNLABELLED,
        "damaged": Reason.FAILED,
    }


def test_an_unfinished_review_adds_nothing_to_a_diagnosis(tmp_path):
    found = read_back(T2W, reviews=(write_marks(tmp_path, ReviewStatus.UNFINISHED),), voxel_hash=HASH, positive=True)
    assert found.annotation is Annotation.POSITIVE and not found.labels.lesion.voxels


def test_results_that_nobody_has_reviewed_are_no_labels(tmp_path, place_exam):
    place_exam(tmp_path / "exams", "a")
    write_json(tmp_path / "results/a/result.json", {})
    with pytest.raises(InputError, match="run `cspca review"):
        find_inputs(tmp_path / "exams", labels=[tmp_path / "results"])
