"""`cspca predict` from end to end. Most tests use a stand-in for the model, which is tested elsewhere."""

import csv
import errno
import json
import logging
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pydicom
import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

from cspca import Detector
from cspca.batch.output import OutputFolder
from cspca.cli import app
from cspca.errors import CspcaError
from cspca.imaging.exam import Exam
from cspca.model.manifest import STARTER_MODEL, read_manifest
from cspca.phantom import phantom
from cspca.system.ranks import Rank
from cspca.system.storage import write_json
from cspca.writers.result import read_result
from dicom_builder import write_study
from findings import findings

CASE_FILES = ["cspca_detection_map.mha", "gland_mask.mha", "picture.png", "report.html", "result.json"]


def small_scans():
    exam = phantom().exam
    return {"t2w": exam.t2w[64:192, 64:192, 3:17], "adc": exam.adc}


def add_exams(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        for scan, image in small_scans().items():
            sitk.WriteImage(image, folder / f"{name}_{scan}.mha")
    return folder


def cut_short(path):
    path.write_bytes(path.read_bytes()[:3000])


def predict(source, out, *options):
    arguments = ["predict", source, *(["-o", out] if out else []), "--workers", 1, *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def summary(out):
    with (out / "summary.csv").open(newline="", encoding="utf-8") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def statuses(out):
    return {case: row["status"] for case, row in summary(out).items()}


def names(folder):
    return sorted(file.name for file in folder.iterdir())


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def model(monkeypatch, caplog):
    """A stand-in that counts its loads, and keeps the PSA density of each exam that it is asked about."""
    record, made_up = SimpleNamespace(loads=0, asked=[]), {}

    def predict_working(exam, *, psa_density):
        record.asked.append(psa_density)
        return replace(findings(exam.native)[1], model=made_up["identity"])

    def load(folder, *, device):
        record.loads, made_up["identity"] = record.loads + 1, read_manifest(folder).identity()
        ensemble = SimpleNamespace(device="cpu")
        return SimpleNamespace(identity=made_up["identity"], ensemble=ensemble, predict_working=predict_working)

    monkeypatch.setattr(Detector, "load", load)
    caplog.set_level(logging.INFO, "cspca")
    return record


def test_a_batch_goes_on_past_bad_cases_and_a_rerun_does_only_what_changed(model, tmp_path, caplog):
    exams = add_exams(tmp_path / "Doe^John", "a", "b", "cut", "lone")
    out = exams / "results"
    cut_short(exams / "cut_t2w.mha")
    (exams / "lone_adc.mha").unlink()
    before = contents(exams)
    first = predict(exams, out)
    assert (first.exit_code, model.loads, len(model.asked)) == (1, 1, 2)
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
    assert len(model.asked) == 4
    assert statuses(out) == {"a": "done", "b": "failed", "cut": "done", "lone": "done"}
    assert names(out / "b") == ["notes.txt"]

    for file in (*exams.glob("b_*"), *exams.glob("lone_*")):
        file.unlink()
    assert (predict(exams, out).exit_code, model.loads) == (0, 2)  # with nothing to do, the model is not loaded
    assert statuses(out) == {"a": "done", "cut": "done", "lone": "earlier"}


def test_an_adc_that_misses_part_of_the_gland_fails_its_case_by_name(real_scans, tmp_path):
    shutil.copy(real_scans["t2w"], tmp_path / "p_t2w.mha")
    sitk.WriteImage(sitk.ReadImage(real_scans["adc"])[42:, :, :], tmp_path / "p_adc.mha")
    assert predict(tmp_path, tmp_path / "out").exit_code == 2
    assert summary(tmp_path / "out")["p"]["error"].startswith("p_adc.mha misses part of the prostate")
    assert not (tmp_path / "out/p").exists()
    with pytest.raises(CspcaError, match=r"p_adc\.mha misses part of the prostate"):
        Detector.load().predict(t2w=tmp_path / "p_t2w.mha", adc=tmp_path / "p_adc.mha")


def test_new_clinical_values_a_lost_file_or_another_model_redo_a_case(model, tmp_path):
    exams, out, table = add_exams(tmp_path / "exams", "a", "b", "c"), tmp_path / "out", tmp_path / "psa.csv"
    table.write_text("case,psad\na,0.1\n")
    predict(exams, out, "--clinical", table)
    table.write_text("case,psad\na,0.25\n")
    (out / "b/picture.png").unlink()
    (out / "b/notes.txt").write_text("mine")
    assert predict(exams, out, "--clinical", table).exit_code == 0
    assert model.asked[3:] == [0.25, None]
    assert names(out / "b") == sorted([*CASE_FILES, "notes.txt"])
    write_json(tmp_path / "model/model.json", msgspec.structs.replace(read_manifest(STARTER_MODEL), name="other"))
    predict(exams, out, "--clinical", table, "--model", tmp_path / "model")
    assert [row["model"].split()[0] for row in summary(out).values()] == ["other"] * 3


def test_a_full_disk_stops_the_batch_and_a_rerun_finishes_it(model, tmp_path, monkeypatch):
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
    assert (names(out / "b"), len(model.asked)) == (CASE_FILES, 4)


def test_files_that_are_not_ours_are_never_replaced(model, tmp_path):
    exams, out = add_exams(tmp_path / "exams", "a"), tmp_path / "out"
    (out / "a").mkdir(parents=True)
    (out / "a/gland_mask.mha").write_text("mine")
    refused = predict(exams, out)
    assert refused.exit_code == 2
    assert "not from cspca" in refused.stderr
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


def test_ranks_share_the_cases_and_write_one_summary(model, tmp_path, monkeypatch):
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
    with (out / "lookup.csv").open(newline="") as file:
        lookup = {row["patient_id"]: row for row in csv.DictReader(file)}
    good, bad = lookup["'=MRN1"], lookup["MRN2"]
    assert (ran.exit_code, statuses(out)) == (1, {good["case"]: "done", bad["case"]: "failed"})
    assert (good["accession_number"], good["source_path"]) == ("A1", str(export / "Doe^John"))
    assert 'href="lookup.csv"' in (out / "index.html").read_text()
    assert names(out / good["case"]) == [*CASE_FILES, "seg.dcm", "sr.dcm"]
    assert pydicom.dcmread(out / good["case"] / "seg.dcm").StudyInstanceUID == good["study_uid"]
    said = (caplog.text + ran.output + predict(export, None, "--dry-run").output).encode()
    telling = re.compile(rb"Doe\^|MRN\d\b|19500102")
    leaks = {path.name for path, content in contents(out).items() if telling.search(content)}
    assert (leaks, telling.search(said)) == ({"lookup.csv", "seg.dcm", "sr.dcm"}, None)


def test_zipped_volumes_leave_no_unpacked_copy(model, tmp_path):
    archive = shutil.make_archive(tmp_path / "exams", "zip", add_exams(tmp_path / "exams", "a"))
    assert predict(archive, tmp_path / "out").exit_code == 0
    assert names(tmp_path / "out/a") == CASE_FILES


def test_a_killed_run_resumes_to_the_detector_s_own_results(detector, tmp_path):
    exams, out = add_exams(tmp_path / "exams", "a", "b", "c"), tmp_path / "out"
    command = [sys.executable, "-m", "cspca", "predict", exams, "-o", out, "--workers", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        assert any(line.startswith(b"[1/3] a: ") for line in run.stdout)
        run.kill()
        assert run.stderr.read() == b""
    assert statuses(out)["c"] == "pending"
    finished = (out / "a/result.json").stat().st_mtime_ns
    assert predict(exams, out).exit_code == 0
    assert (out / "a/result.json").stat().st_mtime_ns == finished
    expected = detector.predict(**small_scans())
    for case in "abc":
        assert names(out / case) == CASE_FILES
        assert read_result(out / case / "result.json").likelihood == pytest.approx(expected.likelihood, abs=0.005)
