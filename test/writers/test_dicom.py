"""The SEG, the SR and the Secondary Capture: read back, validated by dciodvfy, and stored in an Orthanc."""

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
from pydicom import uid

from cspca.imaging.flags import Flag
from cspca.writers.dicom import DICOM_FILES
from cspca.writers.result import Result
from dicom_results import KINDS, PICTURE, expected_segments, write
from findings import OBLIQUE, with_threshold
from t2_headers import anonymised, classic

pytestmark = pytest.mark.filterwarnings("ignore:Invalid value for VR", "ignore:The string .* person name")
ORTHANC = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")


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
def test_the_seg_reads_back_to_the_suspicious_lesions_and_the_gland(written, prediction, kind):
    assert np.array_equal(segments(written[kind] / "seg.dcm"), expected_segments(prediction, kind))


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
    result, document = Result.of("case", prediction), hd.sr.srread(written["lesions"] / "sr.dcm")
    case = next(item for item in document.ContentSequence if item.name.meaning == "Derived Imaging Measurements")
    assert [item.value for item in case.ContentSequence] == [0.71, 2]
    *lesions, gland = document.content.get_volumetric_roi_measurement_groups()
    assert numbers(gland) == {"Volume": pytest.approx(result.gland_volume_ml, abs=0.05)}
    seg = pydicom.dcmread(written["lesions"] / "seg.dcm")
    for group, lesion in zip(lesions, result.lesions, strict=True):
        assert group.finding_sites[0].laterality.meaning.lower() == lesion.side
        assert group.referenced_segment.referenced_sop_instance_uid == seg.SOPInstanceUID
        assert group.referenced_segment.referenced_segment_numbers == [lesion.number]


def test_the_secondary_capture_is_the_picture(written):
    capture = pydicom.dcmread(written["lesions"] / "picture.dcm")
    assert capture.SOPClassUID == uid.SecondaryCaptureImageStorage
    assert np.array_equal(capture.pixel_array, PICTURE)


def test_with_no_gland_the_sr_has_a_warning_and_no_numbers(written):
    report = pydicom.dcmread(written["no gland"] / "sr.dcm")
    assert Flag.NO_GLAND in [element.value for element in report.iterall() if element.keyword == "TextValue"]
    assert not [element for element in report.iterall() if element.keyword == "NumericValue"]
    assert "NO PROSTATE FOUND" in report.SeriesDescription


@pytest.mark.parametrize("name", DICOM_FILES)
def test_objects_belong_to_the_study_and_say_that_they_are_research(written, name):
    made, source = pydicom.dcmread(written["no lesion"] / name), classic()[0]
    for keyword in ("StudyInstanceUID", "PatientID", "PatientName", "PatientBirthDate", "StudyTime", "AccessionNumber"):
        assert made[keyword].value == source[keyword].value
    assert "RESEARCH ONLY" in made.SeriesDescription
    assert pydicom.dcmread(written["anonymised"] / name).StudyDate == "20240229"


def test_uids_are_the_same_on_a_rerun_and_new_for_another_model_scan_or_threshold(written, exam, prediction, tmp_path):
    def uids(folder):
        objects = [pydicom.dcmread(folder / name) for name in DICOM_FILES]
        return [element.value for made in objects for element in made.iterall() if element.VR == "UI"]

    def own(folder):
        objects = [pydicom.dcmread(folder / name) for name in DICOM_FILES]
        return {made[keyword].value for made in objects for keyword in ("SOPInstanceUID", "SeriesInstanceUID")}

    assert uids(write(tmp_path, prediction, anonymised())) == uids(written["anonymised"])
    retrained = dataclasses.replace(prediction, model=msgspec.structs.replace(prediction.model, digest="other"))
    rescanned = dataclasses.replace(prediction, exam=dataclasses.replace(exam, adc=exam.adc + 1))
    others = [own(write(tmp_path, other, classic())) for other in (retrained, rescanned, with_threshold(prediction, 1))]
    assert len(own(written["lesions"]).union(*others)) == 4 * 2 * len(DICOM_FILES)


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dciodvfy (dicom3tools) is not installed")
@pytest.mark.parametrize("kind", KINDS)
def test_dciodvfy_finds_no_error(written, kind):
    for name, iod in zip(DICOM_FILES, ("Segmentation", "ComprehensiveSR", "SCImage"), strict=True):
        lines = subprocess.run(["dciodvfy", written[kind] / name], capture_output=True, text=True).stderr.splitlines()
        assert iod in lines
        assert not [line for line in lines if "Error" in line]


@pytest.mark.skipif(not ORTHANC, reason="orthanc is not installed")
def test_orthanc_files_all_under_the_source_study(written, tmp_path):
    """Orthanc 1.10 listens on every interface, so it gets a network namespace that has only loopback."""
    isolated = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("network namespaces are not allowed here")
    classic()[0].save_as(tmp_path / "source.dcm", implicit_vr=True, enforce_file_format=True)
    ours = [written[kind] / name for kind in ("lesions", "no lesion", "no gland") for name in DICOM_FILES]
    script = Path(__file__).with_name("store_in_orthanc.py")
    command = [*isolated, sys.executable, script, ORTHANC, tmp_path, tmp_path / "source.dcm", *ours]
    source, *stored = map(json.loads, subprocess.check_output(command, timeout=120).splitlines())
    assert stored == [{"status": "Success", "study": source["study"], "unchanged": True}] * len(ours)
