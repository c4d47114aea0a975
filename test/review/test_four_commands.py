"""From a DICOM export to a fine-tuned model, with the browser as the only tool."""

import csv
import subprocess
import sys

import numpy as np
import pydicom
import SimpleITK as sitk
from playwright.sync_api import expect

from browsing import drag, on_panel
from cspca.imaging.geometry import Geometry
from cspca.model.manifest import read_manifest
from cspca.review.marks import marks_files, read_marks
from cspca_training.dataset import Annotation, Dataset
from reviewing import open_case, reviewing, wait_until_saved

TINY = ["--fold=0", "--steps=1", "--set=schedule.batch=2", "--set=schedule.snapshots=1"]


def cspca(*arguments):
    done = subprocess.run([sys.executable, "-m", "cspca", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def reject_the_rest(page):
    while page.get_by_text("to decide", exact=True).count():
        page.keyboard.press("n")


def distance_to_image(study, name, points):
    """How far points lie from the plane of the DICOM image that the page named as "series 4, image 9"."""
    numbers = [int(part.split()[1]) for part in name.split(",")]
    headers = (pydicom.dcmread(path, stop_before_pixels=True) for path in study.rglob("*") if path.is_file())
    header = next(header for header in headers if [header.SeriesNumber, header.InstanceNumber] == numbers)
    normal = np.cross(*np.reshape(header.ImageOrientationPatient, (2, 3)))
    return np.abs((points - np.array(header.ImagePositionPatient)) @ normal).max()


def test_predict_review_prepare_and_train(page, shared, tmp_path):
    export, results = shared / "data/dicom", tmp_path / "results"
    cspca("predict", export, "-o", results, "--workers=1")
    with (results / "lookup.csv").open(encoding="utf-8-sig") as file:
        cases = {row["patient_id"]: row["case"] for row in csv.DictReader(file)}
    accepted, drawn, clear = (cases[f"ProstateX-000{number}"] for number in (0, 1, 6))

    with reviewing(results) as address:
        open_case(page, address, accepted)
        page.keyboard.press("y")
        reject_the_rest(page)
        page.keyboard.press("Enter")
        wait_until_saved(page)
        open_case(page, address, drawn)
        reject_the_rest(page)
        drag(page, on_panel(page, "adc", 0.55, 0.45), on_panel(page, "adc", 0.6, 0.5))
        image = page.inner_text("#viewer .t2w .reading")
        page.keyboard.press("Enter")
        expect(page.locator("#case")).to_have_text(clear)
        page.keyboard.press("c")
        expect(page.locator("#progress")).to_have_text("3 of 3 exams finished")

    saved = {path: path.read_bytes() for path in marks_files(results)}
    cspca("predict", export / "ProstateX-0000", "-o", results, "--workers=1", "--threshold=0.99")
    assert {path: path.read_bytes() for path in marks_files(results)} == saved

    cspca("prepare", export, "--labels", results, "-o", tmp_path / "dataset", "--workers=1")
    dataset = Dataset.open(tmp_path / "dataset")
    prepared = {case.name: case for case in dataset.cases}
    annotations = [prepared[name].annotation for name in (accepted, drawn, clear)]
    assert annotations == [Annotation.SCRIBBLES, Annotation.SCRIBBLES, Annotation.NEGATIVE]
    assert (prepared[accepted].proposed, prepared[drawn].proposed) == (1, 0)

    (stroke,) = next(marks for marks in map(read_marks, saved) if marks.exam.case == drawn).scribbles
    assert distance_to_image(export / "ProstateX-0001", image, stroke.points()) < 0.01
    native, scribble = prepared[drawn].native, dataset.truth(prepared[drawn]).lesion
    assert scribble.dense(native.shape)[tuple(np.rint(native.to_indices(stroke.points())).astype(int).T)].all()
    assert scribble.box.shape[0] == 1

    expert = sitk.ReadImage(next(shared.glob("data/picai_labels/**/human_expert/*/11373_1001396.nii.gz")))
    core = dataset.truth(prepared[accepted]).lesion
    points = prepared[accepted].native.to_patient(np.argwhere(core.mask) + core.box.start)
    voxels = np.rint(Geometry.of(expert).to_indices(points)).astype(int)
    assert (sitk.GetArrayViewFromImage(expert)[tuple(voxels.T)] > 0).mean() > 0.5

    cspca("train", tmp_path / "dataset", "--init", "starter", "-o", tmp_path / "ours", *TINY)
    assert read_manifest(tmp_path / "ours/model").name == "ours"
