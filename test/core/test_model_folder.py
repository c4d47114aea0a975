import json
import shutil

import pytest
import torch

from cspca import CspcaError, Detector
from cspca.model.manifest import STARTER_MODEL
from cspca.system import hardware


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(STARTER_MODEL, tmp_path / "model")


def test_the_starter_model(detector):
    assert sum(path.stat().st_size for path in STARTER_MODEL.iterdir()) < 25e6
    assert (detector.identity.folds, detector.identity.real_exams) == ((0, 1, 2, 3, 4), 11)
    assert detector.identity.digest in (STARTER_MODEL / "MODEL_CARD.md").read_text()


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        (
            "fold-2.safetensors",
            b"version https://git-lfs.github.com/spec/v1\n",
            "fold-2.safetensors is a Git LFS pointer",
        ),
        ("fold-2.safetensors", b"", "does not match its checksum"),
        ("fold-2.safetensors", None, "fold-2.safetensors is missing"),
        ("model.json", None, "has no model.json"),
        ("model.json", b'{"format_version": 1', "model.json cannot be read"),
    ],
)
def test_a_damaged_folder_is_refused(model, file, content, cause):
    (model / file).unlink()
    if content is not None:
        (model / file).write_bytes(content)
    with pytest.raises(CspcaError, match=cause):
        Detector.load(model)


def test_weights_cannot_lie_outside_the_folder(model):
    manifest = json.loads((model / "model.json").read_text())
    manifest["members"][0]["file"] = "../model/fold-0.safetensors"
    (model / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(CspcaError, match="file"):
        Detector.load(model)


def test_an_unknown_device_or_fold_is_refused():
    with pytest.raises(CspcaError, match="not a device"):
        Detector.load(device="gpu")
    with pytest.raises(CspcaError, match="no fold 7"):
        Detector.load(fold=7)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_containers_cpu_quota_is_respected(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(hardware, "CGROUP", tmp_path)
    monkeypatch.setattr(hardware.os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert hardware.allowed_cores() == cores


@pytest.fixture
def gpu_without_kernels(monkeypatch):
    def launch(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla V100")
    monkeypatch.setattr(torch, "ones", launch)


def test_a_gpu_that_torch_has_no_kernels_for_is_not_used(gpu_without_kernels, caplog):
    assert hardware.select_device("auto").type == "cpu"
    assert "cannot run on the Tesla V100, so the CPU is used" in caplog.text
    with pytest.raises(CspcaError, match="cannot run on the Tesla V100"):
        hardware.select_device("cuda")
