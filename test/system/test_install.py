"""The distribution as a user gets it: built from the last commit, and installed outside the checkout."""

import json
import sys
import tarfile
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def clone(call, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    call("git", "clone", ROOT, folder)
    return folder


@pytest.fixture(scope="module")
def weights(clone):
    files = {path.name: path.read_bytes() for path in (clone / "weights").iterdir()}
    assert {"model.json", "reference.json", "MODEL_CARD.md"} < set(files)
    return files


@pytest.fixture(scope="module")
def built(call, clone):
    """The folder of the sdist, and of the wheel that is built from it."""
    call(sys.executable, "-m", "build", clone)
    return clone / "dist"


@pytest.fixture(scope="module")
def installed(call, built, tmp_path_factory):
    """The `bin` of a new environment that has the wheel with no extras."""
    folder = tmp_path_factory.mktemp("plain")
    call(sys.executable, "-m", "venv", folder)
    call(
        folder / "bin/pip",
        "install",
        "--no-compile",
        f"torch=={version('torch').partition('+')[0]}",
        *built.glob("*.whl"),
    )
    return folder / "bin"


def test_the_wheel_and_the_sdist_carry_the_weights(built, weights):
    (wheel,), (sdist,) = built.glob("*.whl"), built.glob("*.tar.gz")
    with zipfile.ZipFile(wheel) as archive:
        assert {name: archive.read(f"cspca/weights/{name}") for name in weights} == weights
    with tarfile.open(sdist) as archive:
        top = sdist.name.removesuffix(".tar.gz")
        assert {name: archive.extractfile(f"{top}/weights/{name}").read() for name in weights} == weights


def test_an_install_from_a_git_url_finds_its_weights(call, clone, installed, tmp_path):
    call(installed / "pip", "install", "--no-deps", "--target", tmp_path / "site", f"git+{clone.as_uri()}")
    code = "import cspca, cspca.model.manifest as m; cspca.Detector.load(); print(m.STARTER_MODEL)"
    done = call(installed / "python", "-c", code, cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    assert Path(done.stdout.strip()) == tmp_path / "site/cspca/weights"


def test_the_plain_install_has_no_training_dependency(call, installed):
    packages = {
        package["name"].lower() for package in json.loads(call(installed / "pip", "list", "--format=json").stdout)
    }
    assert "torch" in packages
    assert not packages & {"monai", "matplotlib", "pandas", "picai_eval", "scikit-learn"}


def test_the_plain_install_finds_the_phantom_lesion(call, installed, tmp_path):
    assert "Found the simulated lesion" in call(installed / "cspca", "demo", cwd=tmp_path).stdout


def test_the_plain_install_predicts_a_real_exam(call, installed, real_scans, tmp_path):
    done = call(installed / "cspca", "predict", real_scans["t2w"].parent, "-o", "out", cwd=tmp_path)
    assert done.stderr == ""
    (result,) = tmp_path.glob("out/*/result.json")
    assert json.loads(result.read_text())["lesions"]


@pytest.mark.parametrize("command", [["train", "dataset"], ["evaluate", "out", "--truth", "labels"]])
def test_a_training_command_prints_the_install_line(call, installed, command, tmp_path):
    done = call(installed / "cspca", *command, "-o", "run", status=2, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert 'pip install ".[train]"' in line
