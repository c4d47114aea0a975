"""`cspca predict` from end to end. Most tests use a stand-in for the model, which is tested elsewhere."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pydicom
import pytest
import SimpleITK as sitk

from cspca.batch import stages
from cspca.batch.output import OutputFolder
from cspca.errors import CspcaError
from cspca.imaging.exam import Exam
from cspca.model.manifest import STARTER_MODEL, read_manifest
from cspca.system.ranks import Rank
from cspca.system.storage import write_json
from cspca.writers.dicom import DICOM_FILES
from cspca.writers.result import read_result
from dicom_builder import write_study
from exports import CASE_FILES, add_exams, contents, cut_short, names, predict, rows, small_scans, statuses, summary


def test_a_batch_goes_on_past_bad_cases_and_a_rerun_does_only_what_changed(quick, tmp_path, caplog):
    exams = add_exams(tmp_path / "Doe^John", "a", "b", "cut", "lone")
    out = exams / "results"
    cut_short(exams / "cut_t2w.mha")
    (exams / "lone_adc.mha").unlink()
    before = contents(exams)
    first = predict(exams, out)
    assert (first.exit_code, quick.loads, len(quick.asked)) == (1, 1, 2)
    assert statuses(out) == {"a": "done", "b": "done", "cut": "failed", "lone": "failed"}
    assert "cut_t2w.mha" in summary(out)["cut"]["error"]
    assert names(out) == [".cspca", "a", "b", "index.html", "model.json", "summary.csv"]
    assert names(out / "a") == CASE_FILES
    assert json.loads((out / "a/result.json").read_text())["inputs"]["adc"]["source"] == "a_adc.mha"
    assert before.items() <= contents(exams).items()
    assert not [path for path, content in contents(out).items() if b"Doe^John" in content]
    assert "Doe^John" not in caplog.text

    add_exams(exams, "cut", "lone")
    cut_short(exams / "b_adc.mha")
    (out / "b/notes.txt").write_text("mine")
    assert predict(exams, out).exit_code == 1
    assert len(quick.asked) == 4
    assert statuses(out) == {"a": "done", "b": "out of date", "cut": "done", "lone": "done"}
    assert names(out / "b") == sorted([*CASE_FILES, "notes.txt"])

    for file in (*exams.glob("b_*"), *exams.glob("lone_*")):
        file.unlink()
    assert (predict(exams, out).exit_code, quick.loads) == (0, 2)  # with nothing to do, the model is not loaded
    assert statuses(out) == {"a": "done", "b": "earlier", "cut": "done", "lone": "earlier"}


def test_an_adc_that_misses_part_of_the_gland_fails_its_case_by_name_unless_doubts_are_allowed(real_scans, tmp_path):
    shutil.copy(real_scans["t2w"], tmp_path / "p_t2w.mha")
    sitk.WriteImage(sitk.ReadImage(real_scans["adc"])[42:, :, :], tmp_path / "p_adc.mha")
    assert predict(tmp_path, tmp_path / "out").exit_code == 2
    assert summary(tmp_path / "out")["p"]["error"].startswith("p_adc.mha misses part of the prostate")
    assert not (tmp_path / "out/p").exists()
    assert predict(tmp_path, tmp_path / "out", "--allow-doubts").exit_code == 0
    assert "p_adc.mha misses part of the prostate" in summary(tmp_path / "out")["p"]["flags"]


def test_new_clinical_values_a_lost_file_or_another_model_redo_a_case(quick, tmp_path):
    exams, out, table = add_exams(tmp_path / "exams", "a", "b", "c"), tmp_path / "out", tmp_path / "psa.csv"
    table.write_text("case,psad\na,0.1\n")
    predict(exams, out, "--clinical", table)
    table.write_text("case,psad\na,0.25\n")
    (out / "b/picture.png").unlink()
    (out / "b/notes.txt").write_text("mine")
    assert predict(exams, out, "--clinical", table).exit_code == 0
    assert quick.asked[3:] == [0.25, None]
    assert names(out / "b") == sorted([*CASE_FILES, "notes.txt"])
    write_json(tmp_path / "model/model.json", msgspec.structs.replace(read_manifest(STARTER_MODEL), name="other"))
    predict(exams, out, "--clinical", table, "--model", tmp_path / "model")
    assert [row["model"].split()[0] for row in summary(out).values()] == ["other"] * 3


def test_a_full_disk_stops_the_batch_and_a_rerun_finishes_it(quick, tmp_path, monkeypatch):
    exams, out = add_exams(tmp_path / "exams", "a", "b", "c"), tmp_path / "out"
    commit = OutputFolder.commit

    def commit_until_full(folder, case):
        if case == "b":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        commit(folder, case)

    with monkeypatch.context() as patch:
        patch.setattr(OutputFolder, "commit", commit_until_full)
        stopped = predict(exams, out)
    assert (stopped.exit_code, statuses(out)) == (1, {"a": "done", "b": "pending", "c": "pending"})
    assert "free some space" in stopped.stderr
    assert not names(out / ".cspca/staging")
    (out / ".cspca/staging/b").mkdir()
    (out / ".cspca/staging/b/.partial-picture.png").touch()  # as a kill leaves it
    assert predict(exams, out).exit_code == 0
    assert (names(out / "b"), len(quick.asked)) == (CASE_FILES, 4)


def test_files_that_are_not_ours_are_never_replaced(quick, tmp_path):
    exams, out = add_exams(tmp_path / "exams", "a"), tmp_path / "out"
    (out / "a").mkdir(parents=True)
    (out / "a/gland_mask.mha").write_text("mine")
    refused = predict(exams, out)
    assert refused.exit_code == 2
    assert "predict did not write" in refused.stderr
    assert contents(out / "a") == {Path("gland_mask.mha"): b"mine"}


@pytest.mark.parametrize(
    ("source", "out", "cause"),
    [
        ("exams", "exams", "is the input"),
        ("exams", "model", "model.json is not from cspca"),
        (".", "exams", "part of the input"),
        ("exams", ".", "would be the input"),
        ("absent", "model/model.json/out", "cannot be written"),  # said before the input is looked at
        ("absent", "out", "absent"),
    ],
)
def test_a_run_that_cannot_start_leaves_no_trace(source, out, cause, tmp_path):
    add_exams(tmp_path / "exams", "exams")
    write_json(tmp_path / "model/model.json", {})
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(CspcaError, match=cause):
        predict(tmp_path / source, tmp_path / out)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_second_run_on_one_folder_is_refused(tmp_path):
    with OutputFolder(tmp_path / "out").locked(Rank()), pytest.raises(CspcaError, match="Another run"):
        predict(add_exams(tmp_path / "exams", "a"), tmp_path / "out")


def test_a_dry_run_shows_the_choices_and_writes_nothing(tmp_path):
    exams = add_exams(tmp_path / "exams", "a", "lone")
    (exams / "lone_adc.mha").unlink()
    shown = predict(exams, tmp_path / "out", "--dry-run")
    assert shown.exit_code == 1
    assert all(text in shown.stdout for text in ("t2w: a_t2w.mha", "REFUSED", "1 ready and 1 refused"))
    assert names(tmp_path) == ["exams"]


def test_ranks_share_the_cases_and_write_one_summary(quick, tmp_path, monkeypatch):
    exams, out = add_exams(tmp_path / "exams", "a", "b", "c"), tmp_path / "out"
    (exams / "b_adc.mha").unlink()
    (exams / "b_adc.mha").write_text("not a scan")
    monkeypatch.setenv("SLURM_NTASKS", "2")
    monkeypatch.setenv("SLURM_PROCID", "1")
    predict(exams, out)
    assert statuses(out) == {"a": "pending", "b": "failed", "c": "pending"}
    monkeypatch.setenv("SLURM_PROCID", "0")
    assert predict(exams, out).exit_code == 1
    assert statuses(out) == {"a": "done", "b": "failed", "c": "done"}


def test_a_dicom_export_gets_dicom_results_and_only_the_lookup_says_who_is_who(model, tmp_path, caplog):
    export, out, exam = tmp_path / "export", tmp_path / "out", Exam(**small_scans())
    write_study(export / "Doe^John", exam, study="1", tags={"PatientName": "Doe^John", "PatientID": "=MRN1"})
    damaged = write_study(export / "Doe^Jack", exam, study="2", tags={"PatientName": "Doe^Jack", "PatientID": "MRN2"})
    cut_short(damaged["t2w"][3])
    ran = predict(export, out)
    lookup = {row["patient_id"]: row for row in rows(out / "lookup.csv")}
    good, bad = lookup["'=MRN1"], lookup["MRN2"]
    assert (ran.exit_code, statuses(out)) == (1, {good["case"]: "done", bad["case"]: "failed"})
    assert (good["accession_number"], good["source_path"]) == ("A1", str(export / "Doe^John"))
    assert 'href="lookup.csv"' in (out / "index.html").read_text()
    assert names(out / good["case"]) == sorted([*CASE_FILES, *DICOM_FILES])
    assert pydicom.dcmread(out / good["case"] / "seg.dcm").StudyInstanceUID == good["study_uid"]
    said = (caplog.text + ran.output + predict(export, None, "--dry-run").output).encode()
    telling = re.compile(rb"Doe\^|MRN\d\b|19500102")
    leaks = {path.name for path, content in contents(out).items() if telling.search(content)}
    assert (leaks, telling.search(said)) == ({"lookup.csv", *DICOM_FILES}, None)


def test_results_are_not_filed_under_a_study_that_replaced_the_one_that_was_read(quick, tmp_path, monkeypatch):
    export, exam, write = tmp_path / "export", Exam(**small_scans()), stages.write
    first = write_study(export, exam, study="1")["t2w"][0]

    def replace_and_write(case):
        write_study(tmp_path / "newer", exam, study="2", tags={"PatientID": "other"})["t2w"][0].replace(first)
        return write(case)

    monkeypatch.setattr(stages, "write", replace_and_write)
    assert "changed after the search" in predict(export, tmp_path / "out").stderr
    assert not list(tmp_path.glob("out/**/*.dcm"))


def test_patients_are_named_only_while_that_is_asked_for(quick, tmp_path):
    export, out = tmp_path / "export", tmp_path / "out"
    write_study(export, Exam(**small_scans()), study="1", tags={"PatientName": "Doe^John", "PatientID": "MRN1"})
    for options, expected in ((["--identify"], {"index.html", "report.html"}), ([], set())):
        assert predict(export, out, *options).exit_code == 0
        assert {path.name for path, content in contents(out).items() if b"Doe, John" in content} == expected
        assert ("Doe, John; MRN1" in predict(export, None, "--dry-run", *options).stdout) == bool(options)


def test_the_threshold_sets_the_answer_and_the_probabilities_come_on_request(quick, tmp_path):
    exams, out = add_exams(tmp_path / "exams", "a"), tmp_path / "out"
    answers = []
    for options in ([], ["--threshold", 0.9], ["--threshold", 0.9, "--probabilities"], ["--threshold", 0.9]):
        predict(exams, out, "--model", "starter", *options)
        answers.append(summary(out)["a"]["answer"])
    assert answers == ["1 suspicious lesion", *["No candidate reaches the threshold"] * 3]
    assert len(quick.asked) == 3
    volume = sitk.ReadImage(out / "a/lesion_probability.mha")
    assert volume.IsSameImageGeometryAs(small_scans()["t2w"])
    assert sitk.GetArrayViewFromImage(volume).max() == pytest.approx(0.8125)


def test_the_console_counts_psa_densities_and_suggests_review(quick, tmp_path):
    (tmp_path / "psa.csv").write_text("case,psad\na,0.1\n")
    said = predict(add_exams(tmp_path / "exams", "a", "b"), tmp_path / "my out", "--clinical", tmp_path / "psa.csv")
    assert "1 of 2 cases got a PSA density." in said.stdout
    assert said.stdout.endswith(f"cspca review '{tmp_path}/my out'\n")


def test_two_models_are_refused(tmp_path):
    with pytest.raises(CspcaError, match="--model is given 2 times"):
        predict(tmp_path, tmp_path / "out", "--model", "one", "--model", "other")


def test_zipped_volumes_leave_no_unpacked_copy(quick, tmp_path):
    archive = shutil.make_archive(tmp_path / "exams", "zip", add_exams(tmp_path / "exams", "a"))
    assert predict(archive, tmp_path / "out").exit_code == 0
    assert names(tmp_path / "out/a") == CASE_FILES


def test_a_killed_run_resumes_to_the_detector_s_own_results(detector, tmp_path):
    exams, out = add_exams(tmp_path / "exams", "a", "b", "c", "d"), tmp_path / "out"
    command = [sys.executable, "-m", "cspca", "predict", exams, "-o", out, "--workers", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        assert any(line.startswith(b"[1/4] a: ") for line in run.stdout)
        run.kill()
        assert b"Traceback" not in run.stderr.read()
    assert statuses(out)["d"] == "pending"
    finished = (out / "a/result.json").stat().st_mtime_ns
    assert predict(exams, out).exit_code == 0
    assert (out / "a/result.json").stat().st_mtime_ns == finished
    expected = detector.predict(**small_scans())
    for case in "abcd":
        assert names(out / case) == CASE_FILES
        assert read_result(out / case / "result.json").likelihood == pytest.approx(expected.likelihood, abs=0.005)
