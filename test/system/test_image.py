"""The CPU image, really built, run and exported by Podman and by Docker, on a base from debootstrap. It needs root."""

import json
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import uuid
from contextlib import nullcontext
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest
import SimpleITK as sitk

from cspca import Detector
from cspca.challenge.submission import Submission
from cspca.challenge.upload import GIB
from cspca.model.manifest import STARTER_MODEL, read_manifest
from grand_challenge_job import outside_faults, write_job
from system.docker_engine import docker_engine

ROOT = Path(__file__).parents[2]
STARTER_IMAGE, OWN_IMAGE = "localhost/cspca-test:starter", "localhost/cspca-test:own"
BASE_IMAGE = "localhost/cspca-base:bookworm"
PODMAN = {"CONTAINERS_CONF": str(Path(__file__).with_name("containers.conf"))}
CSPCA = (sys.executable, "-m", "cspca")
ANYONE = 4321
"""A user whom the image does not know."""


def name_of(model):
    return f"Model: {read_manifest(model).identity()}"


@pytest.fixture(scope="module")
def ingredients(call):
    """The base image, in Podman, and the wheels."""
    call(ROOT / "container/base.sh", CONTAINER_ENGINE="podman", **PODMAN)
    call(ROOT / "container/download.sh", "--cpu", PYTHON=sys.executable)


@pytest.fixture(scope="module", params=["podman", "docker"])
def engine(request, call, ingredients):
    """The engine's command, which the scripts then use too."""
    running = docker_engine() if request.param == "docker" else nullcontext(PODMAN)
    with running as variables, pytest.MonkeyPatch.context() as patch:
        for name, value in {**variables, "CONTAINER_ENGINE": request.param, "CSPCA_IMAGE": STARTER_IMAGE}.items():
            patch.setenv(name, value)
        if request.param == "docker":
            call("bash", "-o", "pipefail", "-c", f"podman save {BASE_IMAGE} | docker load", **PODMAN)
        yield request.param


@pytest.fixture(scope="module")
def build(call, engine):
    return lambda *options, **settings: call(ROOT / "build.sh", "--cpu", "--base", BASE_IMAGE, *options, **settings)


@pytest.fixture(scope="module")
def image(build):
    assert name_of(STARTER_MODEL) in build().stdout
    return STARTER_IMAGE


@pytest.fixture(scope="module")
def own_model(call, tmp_path_factory):
    """A model that has only just begun to learn."""
    folder = tmp_path_factory.mktemp("training")
    call(*CSPCA, "simulate", "--count", 6, "--positives", 0.5, "-o", folder / "cohort")
    call(*CSPCA, "prepare", folder / "cohort", "-o", folder / "dataset")
    call(*CSPCA, "train", folder / "dataset", "--fold", 0, "--steps", 5, "-o", folder / "own run")
    return folder / "own run/model"


@pytest.fixture
def run(call, engine, image, tmp_path):
    """Run the image on a folder as a hospital would, with nothing writable but the output, `tmp_path / "output"`."""
    output = tmp_path / "output"
    output.mkdir()
    shutil.chown(output, ANYONE, ANYONE)
    confinement = ("--network=none", "--read-only", "--cap-drop=all", "--memory=4g")
    if engine == "podman":  # unlike Docker, it would add a writable /tmp and a name for the user
        confinement += ("--read-only-tmpfs=false", "--passwd=false")
    user = (f"--user={ANYONE}:{ANYONE}",)
    return lambda source, *arguments, status=0: call(
        *(engine, "run", "--rm", *confinement, *user, f"--volume={source}:/input:ro", f"--volume={output}:/output"),
        *(image, *arguments),
        status=status,
    )


def test_the_starter_image_passes_its_test_from_any_folder(call, image, tmp_path):
    done = call(ROOT / "test.sh", cwd=tmp_path)
    assert name_of(STARTER_MODEL) in done.stdout
    assert "matches the model's reference result" in done.stdout
    assert done.stderr == ""


def test_a_fresh_model_is_built_in_tested_and_exported(call, engine, build, own_model, tmp_path):
    settings = {"CSPCA_IMAGE": OWN_IMAGE, "cwd": tmp_path}
    assert name_of(own_model) in build("--model", own_model, **settings).stdout
    assert name_of(own_model) in call(ROOT / "test.sh", **settings).stdout
    exported = call(ROOT / "export.sh", **settings).stdout
    assert name_of(own_model) in exported
    assert "passes the upload checks" in exported
    assert (tmp_path / "cspca.tar.gz").stat().st_size < GIB
    call(engine, "rmi", "--no-prune", OWN_IMAGE)
    call("sh", "-c", f"gunzip -c cspca.tar.gz | {engine} load", cwd=tmp_path)
    assert name_of(own_model) in call(engine, "run", "--rm", "--network=none", OWN_IMAGE, "container", "model").stdout


def test_a_model_tarball_wins_over_the_built_in_model(call, image, own_model, tmp_path):
    call(ROOT / "export.sh", "--model", own_model, cwd=tmp_path)
    with tarfile.open(tmp_path / "cspca-model.tar.gz") as tarball:
        tarball.extractall(tmp_path / "unpacked", filter="data")
    done = call(ROOT / "test.sh", "--model", "unpacked", cwd=tmp_path)
    assert f"{name_of(own_model)}, from /opt/ml/model" in done.stdout


def test_no_layer_holds_a_format_1_model_s_hashes_of_patient_ids(call, engine, build, tmp_path):
    with tarfile.open(ROOT / "test/fixtures/format-1.tar.xz") as fixtures:
        fixtures.extractall(tmp_path, filter="data")
    model = next(tmp_path.rglob("reference.json")).parent
    patient = json.loads((model / "model.json").read_text())["provenance"]["patients"][0]
    assert name_of(model) in build("--model", model, CSPCA_IMAGE=OWN_IMAGE).stdout
    call(ROOT / "test.sh", CSPCA_IMAGE=OWN_IMAGE)
    call("bash", "-o", "pipefail", "-c", f"{engine} save {OWN_IMAGE} | (! grep -c {patient})")


def test_the_test_fails_on_a_mismatch(call, image, own_model, tmp_path):
    model = shutil.copytree(own_model, tmp_path / "model")
    shutil.copy(STARTER_MODEL / "reference.json", model)
    assert "not the model's reference result" in call(ROOT / "test.sh", "--model", model, status=2).stderr


def test_the_image_has_no_training_code_and_all_its_bytecode(call, engine, run, image, tmp_path):
    assert 'pip install ".[train]"' in run(tmp_path / "output", "train", "/input", "-o", "/output", status=2).stderr
    survey = """if True:
        import importlib.util, os, sys
        sys.path.insert(0, "/opt/app")
        import process
        files = [getattr(module, "__dict__", {}).get("__cached__") for module in list(sys.modules.values())]
        uncompiled = [file for file in files if file and not os.path.exists(file)]
        print(os.getuid(), importlib.util.find_spec("monai"), uncompiled)
    """
    done = call(engine, "run", "--rm", "--network=none", "--read-only", "--entrypoint=python", image, "-c", survey)
    assert done.stdout == "1000 None []\n"


@pytest.mark.parametrize("mode", [0o755, 0o700])
def test_an_empty_or_private_input_fails_with_one_line(run, mode, tmp_path):
    (tmp_path / "empty").mkdir(mode)
    (line,) = run(tmp_path / "empty", status=2).stderr.splitlines()
    assert line.startswith("error: /input")


def test_a_private_model_is_refused_and_not_passed_over(call, engine, image, tmp_path):
    tmp_path.chmod(0o700)
    done = call(engine, "run", "--rm", "--network=none", f"--volume={tmp_path}:/opt/ml/model:ro", image, status=2)
    assert done.stderr.startswith("error: /opt/ml/model cannot be listed")


def test_a_real_exam_passes_the_outside_check(run, shared, real_scans, tmp_path):
    assert run(write_job(real_scans["t2w"], tmp_path / "job")).stderr == ""
    assert outside_faults(shared, real_scans["t2w"], tmp_path / "output") == []


def test_review_serves_the_image_s_own_results(engine, image, run, real_scans, tmp_path):
    run(real_scans["t2w"].parent)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    name = f"cspca-test-{uuid.uuid4().hex}"
    command = [engine, "run", "--rm", f"--name={name}", "--network=host", "--read-only", f"--user={ANYONE}:{ANYONE}"]
    command += [f"--volume={tmp_path}/output:/output", image, "review", "/output", "--no-browser", f"--port={port}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stdout if "http://" in line)
            browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
            with browser.open(re.search(rf"http://[\w.]+:{port}\S*", line)[0]) as page:
                assert b"<html" in page.read()
        finally:
            subprocess.run([engine, "kill", name], capture_output=True)


def test_three_dicom_studies_in_one_folder_give_three_results(run, shared, tmp_path):
    (tmp_path / "export").mkdir()
    for path in shared.glob("data/dicom/**/*.dcm"):
        shutil.copyfile(path, tmp_path / "export" / uuid.uuid4().hex)
    assert run(tmp_path / "export").stderr == ""
    results = [
        Submission(
            sitk.GetArrayFromImage(sitk.ReadImage(path.with_name("cspca_detection_map.mha"))),
            json.loads(path.read_text())["likelihood"],
        )
        for path in tmp_path.glob("output/*/result.json")
    ]
    assert len(results) == 3
    detector = Detector.load()
    for case in ("11373/11373_1001396", "10795/10795_1000811"):
        scans = {scan: shared / f"data/exams/{case}_{scan}.mha" for scan in ("t2w", "adc", "hbv")}
        expected = Submission.of(detector.predict(**scans))
        comparable = [result for result in results if result.scores.shape == expected.scores.shape]
        assert [] in [result.differences(expected) for result in comparable], case
