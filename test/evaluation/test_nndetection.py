"""Out to nnDetection's task folder, and back from its boxes."""

import json
import pickle

import numpy as np
import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

from cspca.cli import app
from cspca.errors import InputError
from cspca.imaging.geometry import Box
from cspca_training.dataset import Annotation
from cspca_training.evaluation.evaluate import evaluate
from cspca_training.evaluation.nndetection import read_boxes
from cspca_training.experiment.nndetection import export_task
from scored_cohort import GRID, LESION, write_dataset


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("dataset"))


def corners(start, stop):
    """nnDetection's box around the voxels from `start` up to `stop`."""
    return [start[0] - 1, start[1] - 1, stop[0], stop[1], start[2] - 1, stop[2]]


def write_boxes(path, boxes, scores, *, image=None, protocol=4, **fields):
    content = {
        "pred_boxes": np.array(boxes, dtype=np.float32).reshape(-1, 6),
        "pred_scores": np.array(scores, dtype=np.float32),
        "pred_labels": np.zeros(len(scores), dtype=np.int64),
        "restore": True,
        "original_size_of_raw_data": np.array(image.GetSize()[::-1] if image else GRID.shape),
        "itk_origin": image.GetOrigin() if image else tuple(np.array(GRID.origin)),
        "itk_spacing": image.GetSpacing() if image else GRID.spacing,
        "itk_direction": image.GetDirection() if image else GRID.direction,
    }
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(pickle.dumps(content | fields, protocol))
    return path


def test_boxes_around_the_exported_cuboids_score_perfectly(dataset, tmp_path):
    task, test = tmp_path / "Task101_csPCa", write_dataset(tmp_path / "test", first=9, count=1)
    arguments = ["nndetection", dataset.folder, "--test", test.folder, "-o", task]
    CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    for case in dataset.cases:
        image = sitk.ReadImage(task / f"raw_splitted/labelsTr/{case.name}.nii.gz")
        instances = json.loads((task / f"raw_splitted/labelsTr/{case.name}.json").read_text())["instances"]
        assert instances == ({"1": 0} if case.positive else {})
        boxes = [Box.around(sitk.GetArrayFromImage(image) == int(number)) for number in instances]
        found = [corners(box.start, box.stop) for box in boxes]
        write_boxes(tmp_path / f"boxes/{case.name}_boxes.pkl", found, [0.9] * len(found), image=image)

    names = [case.name for case in dataset.cases]
    assert evaluate(tmp_path / "boxes", dataset.folder).score == 1
    (found,) = read_boxes(tmp_path / "boxes/1_1_boxes.pkl").detections
    assert found.region.box.shape == LESION.box.shape
    assert pickle.loads((task / "preprocessed/splits_final.pkl").read_bytes())[1] == {
        "train": names[:2],
        "val": names[2:],
    }
    description = json.loads((task / "dataset.json").read_text())
    assert (description["modalities"], description["target_class"]) == ({"0": "T2W", "1": "ADC"}, 0)
    assert sitk.ReadImage(task / "raw_splitted/imagesTs/9_9_0001.nii.gz").GetSize() == (96, 96, 20)


def test_a_weak_cuboid_frames_all_of_one_lesions_scribbles(dataset, tmp_path):
    export_task(dataset, tmp_path / "Task102_weak", weak=True)
    cuboids = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "Task102_weak/raw_splitted/labelsTr/1_1.nii.gz"))
    box = Box.around(cuboids > 0)
    assert (cuboids[box.slices] == 1).all()
    assert box.shape[0] == 3
    assert 3 * 7 * 7 <= cuboids.sum() < LESION.voxels


def test_an_exam_known_only_to_be_positive_is_not_exported_as_negative(tmp_path):
    export_task(
        write_dataset(tmp_path / "set", count=2, positive=Annotation.POSITIVE), tmp_path / "Task105_a", weak=True
    )
    assert [path.name for path in (tmp_path / "Task105_a/raw_splitted/labelsTr").glob("*.json")] == ["2_2.json"]


def test_tasks_that_nndetection_could_not_use_are_refused(dataset, tmp_path):
    with pytest.raises(InputError, match="name it like Task101"):
        export_task(dataset, tmp_path / "task", weak=False)
    scribbled = write_dataset(tmp_path / "Task103_taken", count=1, positive=Annotation.SCRIBBLES)
    with pytest.raises(InputError, match="is not empty"):
        export_task(dataset, scribbled.folder, weak=False)
    with pytest.raises(InputError, match="pass --weak"):
        export_task(scribbled, tmp_path / "Task104_full", weak=False)


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_lower_boxes_give_way_and_tiny_ones_are_dropped(protocol, tmp_path):
    boxes = {
        0.5: corners((2, 21, 10), (4, 26, 20)),  # its second neighbour is in the best
        0.375: corners((2, 10, 22), (4, 18, 30)),  # one voxel farther
        0.75: corners((2, 10, 10), (4, 20, 20)),
        0.25: corners((-3, 90, 90), (2, 200, 200)),  # reaches beyond the scan
        0.875: corners((6, 50, 50), (7, 52, 55)),
    }
    path = write_boxes(tmp_path / "a_boxes.pkl", list(boxes.values()), list(boxes), protocol=protocol)
    found = {detection.score: detection.region.box for detection in read_boxes(path).detections}
    assert found == {
        0.75: Box((2, 10, 10), (2, 10, 10)),
        0.375: Box((2, 10, 22), (2, 8, 8)),
        0.25: Box((0, 90, 90), (2, 14, 14)),
    }


def test_a_pickle_that_names_code_is_refused_without_running_it(tmp_path):
    class Toucher:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(InputError, match=r"asks to run _?io\.open"):
        read_boxes(write_boxes(tmp_path / "a_boxes.pkl", [], [], extra=Toucher()))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"restore": False}, "preprocessed grid"),
        ({"pred_scores": np.array([0.5])}, "one score a box"),
        ({"pred_scores": np.array([None], dtype=object)}, "an array of O8"),
        ({"original_size_of_raw_data": (20, 10**6, 10**6)}, "original_size_of_raw_data"),
    ],
)
def test_faulty_boxes_are_refused(fields, cause, tmp_path):
    with pytest.raises(InputError, match=f"a_boxes.pkl.*{cause}"):
        read_boxes(write_boxes(tmp_path / "a_boxes.pkl", [], [], **fields))
