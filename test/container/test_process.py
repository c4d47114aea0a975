import json
import os
import shutil
import subprocess
import sys

import process
import pytest
import SimpleITK as sitk

from cspca import Detector
from cspca.challenge.layout import DETECTION_MAP, LIKELIHOOD, model_in_use
from cspca.challenge.rules import read_valid_submission
from cspca.imaging.flags import Flag
from cspca.imaging.geometry import Geometry, Region
from cspca.model.manifest import STARTER_MODEL
from cspca.phantom import phantom
from cspca.readers.grand_challenge import CLINICAL_FILE, SOCKETS
from grand_challenge_job import outside_faults, write_job

T2W, ADC, HBV = (f"{socket}/{scan}.mha" for scan, socket in SOCKETS.items())


@pytest.fixture
def job(phantom_job, tmp_path):
    return shutil.copytree(phantom_job, tmp_path / "input")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output"


@pytest.fixture
def run(job, output, toy_model):
    return lambda model=toy_model, case=job: process.main([f"--input={case}", f"--output={output}", f"--model={model}"])


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def valid_submission(output):
    return read_valid_submission(output, Geometry.of(phantom().exam.t2w))


def test_a_clean_case_behind_a_link_gives_a_valid_result_and_no_stderr(run, job, output, tmp_path, capfd):
    (tmp_path / "link").symlink_to(job)
    assert run(case=tmp_path / "link") == 0
    printed = capfd.readouterr()
    assert printed.err == ""
    assert "Model: toy" in printed.out
    assert "trained on 0 real exams" in printed.out
    assert "Device: " in printed.out
    outcome = valid_submission(output)
    assert phantom().overlap(Region.of(outcome.scores == outcome.scores.max())) > 0.5
    assert outcome.likelihood == pytest.approx(outcome.scores.max())


def test_the_script_keeps_its_log_and_status_though_it_exits_abruptly(toy_model, tmp_path):
    command = [sys.executable, process.__file__, "--input", tmp_path, "--output", tmp_path, "--model", toy_model]
    done = subprocess.run(command, env=os.environ | {"PYTHONUNBUFFERED": ""}, capture_output=True, text=True)
    assert (done.returncode, done.stdout[:10]) == (1, "Model: toy")
    assert "holds no volume" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the settings that GNU OpenMP prints")
def test_the_script_keeps_the_threads_of_torch_from_spinning(toy_model, job, output):
    command = [sys.executable, process.__file__, f"--input={job}", f"--output={output}", f"--model={toy_model}"]
    done = subprocess.run(command, env={"OMP_DISPLAY_ENV": "verbose"}, capture_output=True, text=True, check=True)
    assert "GOMP_SPINCOUNT = '0'" in done.stderr


def test_every_real_exam_passes_the_outside_check(shared, tmp_path, capfd):
    exams = sorted(shared.glob("data/exams/*/*_t2w.mha"))
    assert exams
    for t2w in exams:
        job, output = write_job(t2w, tmp_path / "input"), tmp_path / t2w.stem
        assert process.main([f"--input={job}", f"--output={output}"]) == 0
        assert capfd.readouterr().err == "", t2w.name
        assert outside_faults(shared, t2w, output) == [], t2w.name
        shutil.rmtree(job)


@pytest.mark.parametrize("scan", [T2W, ADC])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: shutil.rmtree(path.parent),
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: shutil.copy(path, path.with_name("second.mha")),
    ],
    ids=["no socket", "no file", "truncated", "two files"],
)
def test_an_unusable_scan_fails_with_a_last_line_that_names_it(run, job, output, scan, damage, capfd):
    damage(job / scan)
    assert run() == 1
    errors = capfd.readouterr().err
    assert errors.splitlines()[-1].startswith(f"error: {(job / scan).parent}")
    assert "Traceback" not in errors
    assert files_in(output) == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda job: (job / HBV).write_bytes(b"not a scan"),
        lambda job: (job / CLINICAL_FILE).write_text("{"),
        lambda job: sitk.WriteImage(phantom().exam.adc * 0, job / ADC),
        lambda job: shutil.copy(job / HBV, job / ADC),
    ],
    ids=["high-b", "clinical", "blank ADC", "high-b as ADC"],
)
def test_other_doubts_are_warnings_beside_a_valid_result(run, job, output, damage, capfd):
    damage(job)
    assert run() == 0
    assert any(line.startswith("warning: ") and str(job) in line for line in capfd.readouterr().err.splitlines())
    valid_submission(output)


def test_finding_no_gland_is_a_warning_and_not_a_negative(run, output, write_model, tmp_path, capfd):
    assert run(write_model(tmp_path / "blind", gland_level=6)) == 0
    assert capfd.readouterr().err == f"warning: {Flag.NO_GLAND}\n"
    assert json.loads((output / LIKELIHOOD).read_text()) == pytest.approx(0.283, abs=0.001)


def test_the_map_does_not_outlive_a_failure_to_write_the_likelihood(run, output, capfd):
    (output / LIKELIHOOD).mkdir(parents=True)
    assert run() == 1
    assert f"{output} can be written" in capfd.readouterr().err
    assert files_in(output) == []


def test_a_crash_ends_in_one_line(run, output, monkeypatch, capfd):
    def crash(*_, **__):
        raise RuntimeError("CUDA error\nout of memory")

    monkeypatch.setattr(Detector, "predict_working", crash)
    assert run() == 1
    assert capfd.readouterr().err.splitlines()[-1] == "error: cspca failed with RuntimeError: CUDA error out of memory"
    assert not (output / DETECTION_MAP).exists()


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        ([], None),
        ([".gitkeep"], None),
        (["model.json", "fold-0.safetensors"], "."),
        (["model/model.json", "model/._model.json", "._model"], "model"),
        (["weights.pth"], "."),
        (["a/model.json", "b/model.json"], "."),
    ],
)
def test_any_mounted_file_wins_over_the_built_in_model(tmp_path, files, chosen):
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert model_in_use(tmp_path) == (tmp_path / chosen if chosen else STARTER_MODEL)
    assert model_in_use(tmp_path / "absent") == STARTER_MODEL


def test_an_adc_that_misses_part_of_the_gland_is_a_warning(real_scans, tmp_path, capfd):
    job = write_job(real_scans["t2w"], tmp_path / "input")
    (adc,) = (job / SOCKETS["adc"]).iterdir()
    half = sitk.ReadImage(adc)[42:, :, :]
    adc.unlink()
    sitk.WriteImage(half, adc)
    assert process.main([f"--input={job}", f"--output={tmp_path / 'output'}"]) == 0
    assert "misses part of the prostate" in capfd.readouterr().err
    assert len(files_in(tmp_path / "output")) == 2
