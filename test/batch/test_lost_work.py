"""`cspca predict` destroys nothing that it did not write, and no result that it cannot replace."""

import json
import os
import shutil

import pytest
import SimpleITK as sitk

from cspca.errors import CspcaError
from cspca.imaging.exam import Exam
from cspca.model.manifest import STARTER_MODEL, read_manifest
from cspca.writers.folder import write_predictions
from dicom_builder import write_study
from exports import CASE_FILES, add_exams, contents, names, predict, rows, small_scans, statuses, summary
from findings import findings

pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture
def exams(tmp_path):
    return add_exams(tmp_path / "exams", "001")


@pytest.fixture
def out(exams, tmp_path):
    assert predict(exams, tmp_path / "out").exit_code == 0
    return tmp_path / "out"


def listed(out):
    return [(row["case"], row["status"], row["likelihood"]) for row in rows(out / "summary.csv")]


def as_format_1(out):
    """Take from a finished folder what the first release did not write."""
    result = json.loads((out / "001/result.json").read_text())
    del result["voxel_hash"]
    result["files"].remove("viewer.json")
    (out / "001/viewer.json").unlink()
    (out / "001/result.json").write_text(json.dumps(result | {"format_version": 1, "fingerprint": "earlier"}))
    (out / ".cspca/written/001").write_text("\n".join(names(out / "001")))
    (out / ".cspca/written/.overview").unlink()


@pytest.mark.parametrize("place", ["exams", "other export"])
def test_another_patient_s_case_of_the_same_name_size_and_time_is_refused(place, exams, out, tmp_path):
    before, times = contents(out / "001"), {file.name: file.stat().st_mtime_ns for file in exams.iterdir()}
    other = add_exams(tmp_path / place, "001", "002", patient=1)
    for name, time in times.items():
        os.utime(other / name, ns=(time, time))
    refused = predict(other, out)
    assert refused.exit_code == 1
    assert "another exam with this name" in refused.stderr
    assert contents(out / "001") == before
    assert listed(out) == [("001", "earlier", "0.71"), ("002", "done", "0.71"), ("001", "failed", "")]
    shutil.rmtree(out / "001")
    assert predict(other, out).exit_code == 0


def test_the_lookup_keeps_a_name_with_the_patient_whose_result_it_is(tmp_path):
    for patient, status in enumerate((0, 2)):
        folder = add_exams(tmp_path / str(patient), "001", patient=patient)
        (folder / "cases.csv").write_text(f"case,patient_id,t2w,adc\n001,MRN{patient},001_t2w.mha,001_adc.mha\n")
        assert predict(folder / "cases.csv", tmp_path / "out", "--identify").exit_code == status
        assert [row["patient_id"] for row in rows(tmp_path / "out/lookup.csv")] == ["MRN0"]
    scored, failed = (tmp_path / "out/index.html").read_text().split("Without a score")
    assert ("MRN0" in scored, "MRN1" in scored, "MRN" in failed) == (True, False, False)


def test_another_t2_of_one_study_replaces_its_result_but_another_patient_s_does_not(tmp_path):
    for number, (patient_id, status) in enumerate([("MRN1", 0), ("MRN1", 0), ("MRN2", 2)]):
        exam = Exam(**small_scans(patient=number))
        write_study(tmp_path / str(number), exam, study="1", tags={"PatientID": patient_id})
        assert predict(tmp_path / str(number), tmp_path / "out").exit_code == status
    assert [row["patient_id"] for row in rows(tmp_path / "out/lookup.csv")] == ["MRN1"]


def test_a_finished_case_that_fails_on_a_rerun_is_kept_as_out_of_date(exams, out, tmp_path):
    before = contents(out / "001")
    (tmp_path / "psa.csv").write_text("case,psa\n001,about ten\n")
    assert predict(exams, out, "--clinical", tmp_path / "psa.csv").exit_code == 2
    assert (listed(out), contents(out / "001")) == ([("001", "out of date", "0.71")], before)
    assert "about ten" in summary(out)["001"]["error"]
    assert predict(exams, out).exit_code == 0
    assert statuses(out) == {"001": "done"}


@pytest.mark.parametrize(
    ("table", "encoding"),
    [("case,status,Befund\n001,done,größer\n", "utf-8"), ("case;status;Befund\r\n1;done;größer\r\n", "cp1252")],
)
def test_a_column_added_to_the_summary_stays_and_the_edited_file_is_kept(table, encoding, exams, out):
    (out / "summary.csv").write_bytes(table.encode(encoding))
    for new in ("002", "003"):
        assert predict(add_exams(exams, new), out).exit_code == 0
    assert {case: row["Befund"] for case, row in summary(out).items()} == {"001": "größer", "002": "", "003": ""}
    assert [file.read_bytes() for file in out.glob("*-kept-*")] == [table.encode(encoding)]


def test_an_edited_mask_and_a_reader_s_marks_outlive_a_rerun(exams, out):
    (out / "001/gland_mask.mha").write_text("corrected")
    (out / "marks").mkdir()
    (out / "marks/001.json").write_text("marked")
    assert predict(add_exams(exams, "marks"), out, "--threshold", 0.1).exit_code == 1
    assert names(out / "001") == sorted([*CASE_FILES, "gland_mask-kept-1.mha"])
    assert (out / "001/gland_mask-kept-1.mha").read_text() == "corrected"
    assert list(contents(out / "marks").values()) == [b"marked"]
    assert statuses(out) == {"001": "done", "marks": "failed"}


def test_a_training_run_s_own_predictions_are_refused_as_the_output(exams, tmp_path):
    write_predictions(tmp_path / "oof", [("001", findings()[1])], read_manifest(STARTER_MODEL))
    before = contents(tmp_path / "oof")
    with pytest.raises(CspcaError, match="not from cspca predict"):
        predict(exams, tmp_path / "oof")
    assert contents(tmp_path / "oof") == before


def test_a_folder_that_was_copied_without_its_hidden_part_resumes(exams, out):
    shutil.rmtree(out / ".cspca")
    assert predict(exams, out, "--threshold", 0.1).exit_code == 0
    assert (names(out / "001"), summary(out)["001"]["suspicious_lesions"]) == (CASE_FILES, "2")


def test_a_result_of_format_1_is_replaced_only_by_its_own_exam(exams, out, tmp_path):
    as_format_1(out)
    other = add_exams(tmp_path / "other", "001", patient=1)
    moved = sitk.ReadImage(other / "001_t2w.mha")
    moved.SetOrigin([coordinate + 1 for coordinate in moved.GetOrigin()])
    sitk.WriteImage(moved, other / "001_t2w.mha")
    assert predict(other, out).exit_code == 2
    assert listed(out) == [("001", "earlier", "0.71"), ("001", "failed", "")]
    assert predict(exams, out).exit_code == 0
    assert names(out / "001") == CASE_FILES
