"""The scripts against a stand-in for Docker. `make test-container` runs them with a real engine."""

import os
import subprocess
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCKER = """#!/usr/bin/env bash
echo "$*" >>"$CALLS"
[[ $1 != save ]] || echo image
[[ $* != *"container manifest" ]] || echo rewritten
[[ $* != *"${FAIL:-no call has this}"* ]]
"""


@pytest.fixture
def script(tmp_path):
    """Run a script from another folder. The stand-in fails the calls that match `fail`."""
    docker, calls = tmp_path / "docker", tmp_path / "calls"
    docker.write_text(DOCKER)
    docker.chmod(0o755)
    calls.touch()

    def run(name, *arguments, fail=""):
        settings = {"CONTAINER_ENGINE": str(docker), "CSPCA_IMAGE": "own:1", "CALLS": str(calls), "FAIL": fail}
        done = subprocess.run(
            [ROOT / name, *arguments], cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
        )
        done.calls = calls.read_text().splitlines()
        return done

    return run


@pytest.mark.parametrize(("arguments", "variant"), [([], "cuda"), (["--cpu"], "cpu")])
def test_build_makes_the_variant_for_amd64_and_names_its_model(script, toy_model, arguments, variant):
    done = script("build.sh", *arguments, "--model", toy_model)
    assert done.returncode == 0, done.stderr
    build, describe = done.calls[-2:]
    assert build.startswith(f"build --platform linux/amd64 --build-arg VARIANT={variant}")
    assert build.endswith(f"--tag own:1 {ROOT}")
    assert "--format" not in build
    assert describe.endswith("own:1 container model")


@pytest.mark.parametrize("name", ["build.sh", "test.sh", "export.sh"])
def test_mistakes_are_refused(script, name):
    assert "--fast is not an option" in script(name, "--fast").stderr
    assert "lacks its value" in script(name, "--model").stderr
    assert "nowhere has no model.json" in script(name, "--model", "nowhere").stderr
    assert script(name, "--help").stdout.startswith(f"usage: {name}")


@pytest.mark.parametrize("fail", ["image inspect", "/input:ro", "container check"])
def test_the_test_fails_if_any_step_does(script, fail):
    assert script("test.sh", fail=fail).returncode == 1


def test_the_test_runs_offline_and_removes_its_volumes(script):
    done = script("test.sh")
    assert done.returncode == 0
    assert all("--network none" in call for call in done.calls if call.startswith("run"))
    assert done.calls[-1].startswith("volume rm")


def test_the_gpu_test_fails_on_a_quiet_cpu_run(script):
    assert "did not use the GPU" in script("test.sh", "--gpu").stderr


@pytest.mark.parametrize("fail", ["save", "check-archive"])
def test_a_failed_export_keeps_the_last_archive(script, tmp_path, fail):
    (tmp_path / "cspca.tar.gz").write_text("earlier")
    assert script("export.sh", fail=fail).returncode == 1
    assert [path.read_text() for path in tmp_path.glob("cspca.*")] == ["earlier"]


def test_a_model_tarball_holds_the_model_alone_with_no_wrapper(script, write_model, tmp_path):
    (write_model(tmp_path / "my model") / "patients.csv").touch()
    assert script("export.sh", "--model", "my model").returncode == 0
    with tarfile.open(tmp_path / "cspca-model.tar.gz") as tarball:
        assert sorted(tarball.getnames()) == ["fold-0.safetensors", "model.json"]
        assert tarball.extractfile("model.json").read() == b"rewritten\n"
