"""The SEG and the SR, read by the libraries of two viewers: dcmqi for 3D Slicer, and cornerstone for OHIF."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from cspca.imaging.resampling import resample
from cspca.writers.result import Result
from dicom_results import KINDS, expected_segments
from findings import OBLIQUE

pytestmark = pytest.mark.filterwarnings("ignore:Invalid value for VR")
CORNERSTONE = Path(__file__).with_name("cornerstone")


def tool(name, folder, advice):
    path = shutil.which(name, path=folder) or shutil.which(name)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed: {advice}")
    return path


def dcmqi(name, *arguments):
    command = tool(name, sysconfig.get_path("scripts"), "run pip install dcmqi")
    subprocess.run([command, *arguments], check=True, capture_output=True)


def slicer_table(folder, scratch):
    """As 3D Slicer lays an SR out: the first group names the columns, and each group fills a row from the left."""
    dcmqi("tid1500reader", "--inputDICOM", folder / "sr.dcm", "--outputMetadata", scratch / "sr.json")
    groups = json.loads((scratch / "sr.json").read_text()).get("Measurements", [])
    table = {}
    for number, group in enumerate(groups, start=1):
        assert group["ReferencedSegment"] == number
        headings = [item["quantity"]["CodeMeaning"] for item in groups[0]["measurementItems"]]
        values = [float(item["value"]) for item in group["measurementItems"]]
        table[group["TrackingIdentifier"]] = dict(zip(headings[: len(values)], values, strict=True))
    return table


@pytest.mark.parametrize(("kind", "lesions"), [("lesions", 2), ("one faint", 1), ("no lesion", 0), ("enhanced", 2)])
def test_slicer_shows_each_number_under_its_own_heading(written, prediction, kind, lesions, tmp_path):
    result = Result.of("case", prediction)
    expected = {
        f"Lesion {lesion.number}": {
            "Volume": pytest.approx(lesion.volume_ml, abs=0.005),
            "Lesion score": pytest.approx(lesion.score, abs=0.005),
            "Longest axial diameter": pytest.approx(lesion.axial_diameter_mm, abs=0.5),
            **{
                f"Centroid {axis} in patient space": pytest.approx(coordinate, abs=0.06)
                for axis, coordinate in zip("XYZ", lesion.position_mm, strict=True)
            },
            "ADC of the darkest quarter": pytest.approx(lesion.lowest_adc, abs=5),
        }
        for lesion in result.lesions[:lesions]
    }
    expected["Prostate"] = {"Volume": pytest.approx(result.gland_volume_ml, abs=0.05)}
    assert slicer_table(written[kind], tmp_path) == expected


def test_slicer_shows_no_number_without_a_gland(written, tmp_path):
    assert slicer_table(written["no gland"], tmp_path) == {}


@pytest.mark.parametrize("kind", ["lesions", "one faint", "missing slice", "enhanced"])
def test_slicer_loads_each_segment_in_its_place(written, prediction, kind, tmp_path):
    seg = written[kind] / "seg.dcm"
    dcmqi("segimage2itkimage", "--inputDICOM", seg, "--outputDirectory", tmp_path, "--outputType", "mha")
    masks = [resample(sitk.ReadImage(file), OBLIQUE, nearest=True) > 0 for file in sorted(tmp_path.glob("*.mha"))]
    assert np.array_equal(masks, expected_segments(prediction, kind))


def test_ohif_loads_each_segment_on_its_images(written, prediction, tmp_path):
    bundler = tool("esbuild", CORNERSTONE / "node_modules/.bin", f"run npm ci in {CORNERSTONE}")
    bundle = [bundler, CORNERSTONE / "load_seg.js", "--bundle", "--platform=node", f"--outfile={tmp_path}/load.cjs"]
    subprocess.run(bundle, check=True, capture_output=True)
    jobs, expected = [], []
    for kind in ("lesions", "one faint", "no lesion", "jittered", "missing slice"):
        headers = KINDS[kind][0]()
        jobs.append({"seg": str(written[kind] / "seg.dcm"), "images": [as_cornerstone_image(each) for each in headers]})
        slices = [round(OBLIQUE.to_indices(np.array(each.ImagePositionPatient, float))[0]) for each in headers]
        counts = expected_segments(prediction, kind)[:, slices].sum(axis=(2, 3)).tolist()
        expected.append({str(number): by_image for number, by_image in enumerate(counts, start=1)})
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    printed = subprocess.check_output(["node", tmp_path / "load.cjs", tmp_path / "jobs.json"])
    assert json.loads(printed.splitlines()[-1]) == expected


def as_cornerstone_image(header):
    return {
        **{
            keyword: header[keyword].value for keyword in ("SOPInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
        },
        "Rows": OBLIQUE.shape[1],
        "Columns": OBLIQUE.shape[2],
        "PixelSpacing": OBLIQUE.spacing[1::-1],
        "ImageOrientationPatient": OBLIQUE.axes.T[:2].ravel().tolist(),
        "ImagePositionPatient": list(map(float, header.ImagePositionPatient)),
    }
