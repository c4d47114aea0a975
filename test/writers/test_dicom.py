"""The SEG and the SR: read back, validated by dciodvfy, and stored in an Orthanc."""

import dataclasses
import json
import shutil
import subprocess
import sys
from pathlib import Path

import highdicom as hd
import msgspec
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid

from cspca.imaging.flags import Flag
from cspca.writers.dicom.objects import write_dicom
from cspca.writers.result import Result
from findings import OBLIQUE, negative, without_gland

pytestmark = pytest.mark.filterwarnings("ignore:Invalid value for VR", "ignore:The string .* person name")
ORTHANC = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")


def classic():
    """The headers of a T2 series on the made-up exam's grid."""
    instances = [Dataset() for _ in range(OBLIQUE.shape[0])]
    for z, instance in enumerate(instances):
        instance.SOPClassUID, instance.SOPInstanceUID = uid.MRImageStorage, f"1.2.3.1.{z + 1}"
        instance.StudyInstanceUID, instance.SeriesInstanceUID = "1.2.3", "1.2.3.1"
        instance.FrameOfReferenceUID, instance.SpecificCharacterSet = "1.2.3.9", "ISO_IR 100"
        instance.PatientName, instance.PatientID, instance.PatientSex = "Müller^Jörg", "007", "M"
        instance.PatientBirthDate, instance.StudyDate, instance.StudyTime = "19500101", "20240229", "101500.25"
        instance.AccessionNumber, instance.StudyID = "A1", "1"
        instance.ImagePositionPatient = OBLIQUE.to_patient([z, 0, 0]).round(6).tolist()
    return instances


def anonymised():
    instances = classic()
    for instance in instances:
        for keyword in ("PatientName", "PatientID", "AccessionNumber", "StudyID", "StudyTime", "FrameOfReferenceUID"):
            delattr(instance, keyword)
        instance.PatientSex, instance.PatientBirthDate, instance.StudyDate = "U", "00000000", "2024-02-29"
    return instances


def jittered():
    instances = classic()
    for z, instance in enumerate(instances):
        instance.ImagePositionPatient = OBLIQUE.to_patient([z + 0.008 * (-1) ** z, 0, 0]).round(3).tolist()
    return instances


def missing_a_slice():
    return [instance for z, instance in enumerate(classic()) if z != 5]


def enhanced():
    instance, frames = classic()[0], [Dataset() for _ in classic()]
    for frame, plane in zip(frames, reversed(classic()), strict=True):
        frame.PlanePositionSequence = hd.PlanePositionSequence("PATIENT", plane.ImagePositionPatient)
    instance.SOPClassUID, instance.PerFrameFunctionalGroupsSequence = uid.EnhancedMRImageStorage, frames
    del instance.ImagePositionPatient
    return [instance]


def same(prediction):
    return prediction


KINDS = {
    "lesions": (classic, same),
    "no lesion": (classic, negative),
    "no gland": (classic, without_gland),
    "anonymised": (anonymised, same),
    "jittered": (jittered, same),
    "missing slice": (missing_a_slice, same),
    "enhanced": (enhanced, same),
}


def write(folder, exam, prediction, headers):
    write_dicom(folder, exam, prediction, Result.of("case", prediction), headers)
    return folder


@pytest.fixture(scope="module")
def written(exam, prediction, tmp_path_factory):
    return {
        kind: write(tmp_path_factory.mktemp("dicom"), exam, change(prediction), headers())
        for kind, (headers, change) in KINDS.items()
    }


def segments(path):
    """Each segment's voxels on the T2's grid, placed by the frames' own positions."""
    seg = pydicom.dcmread(path)
    masks = np.zeros((len(seg.SegmentSequence), *OBLIQUE.shape), dtype=bool)
    shared = seg.SharedFunctionalGroupsSequence[0]
    assert shared.PixelMeasuresSequence[0].PixelSpacing == [1.2, 1.1]
    assert shared.PlaneOrientationSequence[0].ImageOrientationPatient == pytest.approx(OBLIQUE.axes.T[:2].ravel())
    planes = seg.pixel_array.reshape(-1, *OBLIQUE.shape[1:])
    for frame, plane in zip(seg.PerFrameFunctionalGroupsSequence, planes, strict=True):
        index = OBLIQUE.to_indices(np.array(frame.PlanePositionSequence[0].ImagePositionPatient, float))
        assert index == pytest.approx([round(index[0]), 0, 0], abs=1e-4)
        owner = frame.get("SegmentIdentificationSequence") or shared.SegmentIdentificationSequence
        masks[owner[0].ReferencedSegmentNumber - 1, round(index[0])] = plane
    return masks


def numbers(group):
    return {measurement.name.meaning: measurement.value for measurement in group.get_measurements()}


@pytest.mark.parametrize("kind", KINDS)
def test_the_seg_reads_back_to_the_same_voxels(written, prediction, kind):
    prediction = KINDS[kind][1](prediction)
    regions = [*(lesion.region for lesion in prediction.lesions), prediction.gland]
    assert np.array_equal(segments(written[kind] / "seg.dcm"), [region.dense(OBLIQUE.shape) for region in regions])


def test_frames_refer_to_the_slices_that_they_lie_on(written, prediction):
    expected = prediction.lesions[0].region.dense(OBLIQUE.shape)
    options = {"segment_numbers": [1], "assert_missing_frames_are_empty": True}
    seg = hd.seg.segread(written["jittered"] / "seg.dcm")
    by_instance = seg.get_pixels_by_source_instance([instance.SOPInstanceUID for instance in classic()], **options)
    assert np.array_equal(by_instance[..., 0], expected)
    seg = hd.seg.segread(written["enhanced"] / "seg.dcm")
    by_frame = seg.get_pixels_by_source_frame("1.2.3.1.1", range(len(expected), 0, -1), **options)
    assert np.array_equal(by_frame[..., 0], expected)


def test_the_sr_reads_back_to_the_same_numbers(written, prediction):
    result, report = Result.of("case", prediction), hd.sr.srread(written["lesions"] / "sr.dcm").content
    (case,) = report.get_image_measurement_groups()
    assert numbers(case) == {"Case-level csPCa likelihood": 0.71, "Number of lesion candidates": 2}
    *lesions, gland = report.get_volumetric_roi_measurement_groups()
    assert numbers(gland) == {"Volume": result.gland_volume_ml}
    seg = pydicom.dcmread(written["lesions"] / "seg.dcm")
    for group, lesion in zip(lesions, result.lesions, strict=True):
        sizes = [lesion.volume_ml, lesion.longest_diameter_mm]
        expected = [lesion.score, lesion.disagreement, *sizes, lesion.mean_adc, *lesion.position_mm]
        assert list(numbers(group).values()) == expected
        assert group.finding_sites[0].laterality.meaning.lower() == lesion.side
        assert group.referenced_segment.referenced_sop_instance_uid == seg.SOPInstanceUID
        assert group.referenced_segment.referenced_segment_numbers == [lesion.number]


def test_with_no_gland_the_sr_has_a_warning_and_no_numbers(written):
    report = pydicom.dcmread(written["no gland"] / "sr.dcm")
    assert Flag.NO_GLAND in [element.value for element in report.iterall() if element.keyword == "TextValue"]
    assert not [element for element in report.iterall() if element.keyword == "NumericValue"]
    assert "NO PROSTATE FOUND" in report.SeriesDescription


@pytest.mark.parametrize("name", ["seg.dcm", "sr.dcm"])
def test_objects_belong_to_the_study_and_say_that_they_are_research(written, name):
    made, source = pydicom.dcmread(written["no lesion"] / name), classic()[0]
    for keyword in ("StudyInstanceUID", "PatientID", "PatientName", "PatientBirthDate", "StudyTime", "AccessionNumber"):
        assert made[keyword].value == source[keyword].value
    assert "RESEARCH ONLY" in made.SeriesDescription
    assert pydicom.dcmread(written["anonymised"] / name).StudyDate == "20240229"


def test_uids_are_the_same_on_a_rerun_and_new_for_another_model_or_scan(written, exam, prediction, tmp_path):
    def uids(folder):
        objects = [pydicom.dcmread(folder / name) for name in ("seg.dcm", "sr.dcm")]
        return [element.value for made in objects for element in made.iterall() if element.VR == "UI"]

    def own(folder):
        objects = [pydicom.dcmread(folder / name) for name in ("seg.dcm", "sr.dcm")]
        return {made[keyword].value for made in objects for keyword in ("SOPInstanceUID", "SeriesInstanceUID")}

    assert uids(write(tmp_path, exam, prediction, anonymised())) == uids(written["anonymised"])
    retrained = dataclasses.replace(prediction, model=msgspec.structs.replace(prediction.model, digest="other"))
    rescanned = dataclasses.replace(exam, adc=exam.adc + 1)
    others = own(write(tmp_path, exam, retrained, classic())) | own(write(tmp_path, rescanned, prediction, classic()))
    assert len(others | own(written["lesions"])) == 12


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dciodvfy (dicom3tools) is not installed")
@pytest.mark.parametrize("kind", KINDS)
def test_dciodvfy_finds_no_error(written, kind):
    for name, iod in (("seg.dcm", "Segmentation"), ("sr.dcm", "ComprehensiveSR")):
        lines = subprocess.run(["dciodvfy", written[kind] / name], capture_output=True, text=True).stderr.splitlines()
        assert iod in lines
        assert not [line for line in lines if "Error" in line]


@pytest.mark.skipif(not ORTHANC, reason="orthanc is not installed")
def test_orthanc_files_both_under_the_source_study(written, tmp_path):
    """Orthanc 1.10 listens on every interface, so it gets a network namespace that has only loopback."""
    isolated = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("network namespaces are not allowed here")
    classic()[0].save_as(tmp_path / "source.dcm", implicit_vr=True, enforce_file_format=True)
    ours = [written[kind] / name for kind in ("lesions", "no lesion", "no gland") for name in ("seg.dcm", "sr.dcm")]
    script = Path(__file__).with_name("store_in_orthanc.py")
    command = [*isolated, sys.executable, script, ORTHANC, tmp_path, tmp_path / "source.dcm", *ours]
    source, *stored = map(json.loads, subprocess.check_output(command, timeout=120).splitlines())
    assert stored == [{"status": "Success", "study": source["study"], "unchanged": True}] * len(ours)
