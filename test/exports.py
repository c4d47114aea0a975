"""Small exports to run `cspca predict` on, and what it leaves."""

import csv

import SimpleITK as sitk
from typer.testing import CliRunner

from cspca.cli import app
from cspca.phantom import phantom

CASE_FILES = ["cspca_detection_map.mha", "gland_mask.mha", "picture.png", "report.html", "result.json", "viewer.json"]


def small_scans(*, patient=0):
    """Each patient's T2 has other voxels, on the same grid."""
    exam = phantom().exam
    return {"t2w": exam.t2w[64:192, 64:192, 3:17] + patient, "adc": exam.adc}


def add_exams(folder, *names, patient=0):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        for scan, image in small_scans(patient=patient).items():
            sitk.WriteImage(image, folder / f"{name}_{scan}.mha")
    return folder


def cut_short(path):
    path.write_bytes(path.read_bytes()[:3000])


def predict(source, out, *options):
    arguments = ["predict", source, *(["-o", out] if out else []), "--workers", 1, *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def summary(out):
    return {row["case"]: row for row in rows(out / "summary.csv")}


def statuses(out):
    return {case: row["status"] for case, row in summary(out).items()}


def names(folder):
    return sorted(file.name for file in folder.iterdir())


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
