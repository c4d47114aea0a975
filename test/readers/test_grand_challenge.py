import json
import shutil
import uuid

import pytest
import SimpleITK as sitk

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.imaging.scans import Scan
from cspca.readers.grand_challenge import CLINICAL_FILE, SOCKETS, is_grand_challenge, read_grand_challenge
from readers.images import assert_same_scans, only_case

VALUES = {"patient_age": 73, "PSA_report": 19.18, "PSAD_report": 0.34, "prostate_volume_report": 57.0}


@pytest.fixture
def job(exam, tmp_path):
    folder = tmp_path / "job"
    for index, (scan, socket) in enumerate([*SOCKETS.items(), ("t2w", "images/sagittal-t2-prostate-mri")]):
        (folder / socket).mkdir(parents=True)
        sitk.WriteImage(getattr(exam, scan), folder / socket / f"{uuid.UUID(int=index)}.mha", True)
        (folder / socket / "._scan.mha").write_bytes(b"resource fork")
    (folder / CLINICAL_FILE).write_text(json.dumps(VALUES))
    (folder / "inputs.json").write_text("[]")
    return folder


def scan_file(job, scan):
    return next((job / SOCKETS[scan]).glob("0*.mha"))


def test_a_job_is_read_through_a_link_and_as_a_batch(exam, job, tmp_path):
    (tmp_path / "input").symlink_to(job)
    assert is_grand_challenge(tmp_path / "input")
    assert not is_grand_challenge(tmp_path)
    for read in (read_grand_challenge(tmp_path / "input"), only_case(job).read().exam):
        assert_same_scans(read, exam)
        assert read.clinical == Clinical(psa=19.18, psa_density=0.34, prostate_volume=57, age=73)
        assert read.doubts == read.notes == ()


@pytest.mark.parametrize(
    ("content", "density"),
    [
        (None, None),
        ("null", None),
        ("{}", None),
        ('{"PSA_report": null, "PSAD_report": NaN, "prostate_volume_report": ""}', None),
        ('{"PSA_report": "10", "PSAD_report": null, "prostate_volume_report": 40}', 0.25),
        ('\ufeff{"PSAD_report": 1.125}', 1.125),
    ],
)
def test_clinical_values_may_be_missing(job, content, density):
    (job / CLINICAL_FILE).unlink()
    if content:
        (job / CLINICAL_FILE).write_text(content, encoding="utf-8")
    exam = read_grand_challenge(job)
    assert (exam.clinical.density, exam.doubts) == (density, ())
    assert any("no psa" in note.lower() for note in exam.notes) == (density is None)


@pytest.mark.parametrize("content", ["", "[1]", '{"PSA_report": "high"}', '{"PSA_report": Infinity}'])
def test_a_bad_clinical_file_is_a_doubt(job, content):
    (job / CLINICAL_FILE).write_text(content)
    (doubt,) = read_grand_challenge(job).doubts
    assert CLINICAL_FILE in doubt


def damage(path):
    path.write_bytes(path.read_bytes()[:600])


def double(path):
    shutil.copy(path, path.with_name("second.mha"))


@pytest.mark.parametrize("spoil", [damage, double])
def test_a_bad_high_b_scan_is_left_out_with_a_note(job, spoil):
    spoil(scan_file(job, Scan.HBV))
    exam = read_grand_challenge(job)
    assert exam.hbv is None
    assert exam.doubts == ()
    assert sum(SOCKETS[Scan.HBV] in note for note in exam.notes) == 1


@pytest.mark.parametrize("scan", [Scan.T2W, Scan.ADC])
@pytest.mark.parametrize("spoil", [damage, double, lambda path: shutil.rmtree(path.parent)])
def test_a_bad_t2_or_adc_is_refused(job, scan, spoil):
    spoil(scan_file(job, scan))
    with pytest.raises(InputError, match=SOCKETS[scan]):
        read_grand_challenge(job)
