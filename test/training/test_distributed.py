"""Two CPU processes under torchrun. Run as a script, this file is what each of them does."""

import subprocess
import sys
from pathlib import Path

import torch

from cspca import Detector
from cspca_training.dataset import Dataset
from cspca_training.network.dynunet import build_network
from cspca_training.network.losses import Targets
from cspca_training.recipe import RECIPE_NAMES
from cspca_training.sampling.bank import Bank
from cspca_training.sampling.sampler import Batch, Sampler
from cspca_training.train.distributed import process_group, rank, world_size
from cspca_training.train.step import Stepper
from toy_dataset import tiny_recipe

CPU = torch.device("cpu")
NAMES = [name for name in RECIPE_NAMES if "3d" not in name]


def gradient(dataset, name):
    """Of one fixed batch, from this process's share of it. In float32, rounding would hide a small fault."""
    torch.manual_seed(0)
    recipe = tiny_recipe(name, network__dropout=0, schedule__gradient_clip=None)
    whole = Sampler(Bank.load(dataset, dataset.cases, recipe, CPU), recipe, size=6).draw()
    share = slice(rank(), None, world_size())
    targets = Targets(**{key: tensor[share] for key, tensor in vars(whole.targets).items()})
    network = build_network(recipe).double()
    Stepper(network, lambda: Batch(inputs=whole.inputs[share].double(), targets=targets), recipe, full_precision=True)(
        0.0
    )
    return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])


def torchrun(*arguments, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    local = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    subprocess.run([*launcher, *local, *arguments], check=True, timeout=300)


def test_two_processes_have_the_gradient_of_one(toy, tmp_path, monkeypatch):
    torchrun(__file__, toy.folder, tmp_path / "gradients.pt", monkeypatch=monkeypatch)
    for name, shared in torch.load(tmp_path / "gradients.pt").items():
        alone = gradient(toy, name)
        assert (shared - alone).norm() < 1e-5 * alone.norm(), name


def test_two_processes_train_a_fold(toy, tmp_path, monkeypatch):
    options = ["--fold", "0", "--steps", "2", "--set", "schedule.batch=4"]
    torchrun("-m", "cspca", "train", toy.folder, "-o", tmp_path, *options, monkeypatch=monkeypatch)
    assert [member.step for member in Detector.load(tmp_path / "model").manifest.members] == [2]


if __name__ == "__main__":
    with process_group(CPU):
        gradients = {name: gradient(Dataset.open(Path(sys.argv[1])), name) for name in NAMES}
        if rank() == 0:
            torch.save(gradients, sys.argv[2])
