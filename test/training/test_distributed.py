"""Two CPU processes under torchrun. Run as a script, this file is what each of them does."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import torch

from cspca import Detector
from cspca.system.ranks import Rank
from cspca_training.dataset import Dataset
from cspca_training.network.losses import Targets
from cspca_training.recipe import RECIPE_NAMES
from cspca_training.sampling.sampler import Batch
from cspca_training.train.distributed import process_group
from cspca_training.train.fitting.learner import segmentation_learner
from cspca_training.train.fitting.step import TrainingStep
from toy_dataset import tiny_recipe

CPU = torch.device("cpu")
NAMES = [name for name in RECIPE_NAMES if name.startswith(("default", "paper-2d"))]


def gradient(dataset, name, rank):
    """Of one fixed batch, from this process's share of it.

    In float32, rounding would hide a small fault. Batch statistics are shared only among GPUs, so there are none here.
    """
    torch.manual_seed(0)
    recipe = tiny_recipe(name, network__dropout=0, network__norm="instance", schedule__gradient_clip=None)
    learner = segmentation_learner(dataset, dataset.cases, recipe, CPU, batch=6)
    whole, share = learner.draw(), slice(rank.number, None, rank.count)
    targets = Targets(**{key: tensor[share] for key, tensor in vars(whole.targets).items()})
    batch, network = Batch(inputs=whole.inputs[share].double(), targets=targets), learner.network.double()
    TrainingStep(replace(learner, draw=lambda: batch), recipe.schedule)(0.0)
    return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])


def torchrun(*arguments, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    local = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    subprocess.run([*launcher, *local, *arguments], check=True, timeout=300)


def test_two_processes_have_the_gradient_of_one(toy, tmp_path, monkeypatch):
    torchrun(__file__, toy.folder, tmp_path / "gradients.pt", monkeypatch=monkeypatch)
    for name, shared in torch.load(tmp_path / "gradients.pt").items():
        alone = gradient(toy, name, Rank())
        assert (shared - alone).norm() < 1e-5 * alone.norm(), name


def test_two_processes_train_a_fold(toy, tmp_path, monkeypatch):
    options = ["--fold", "0", "--steps", "2", "--set", "schedule.batch=4"]
    torchrun("-m", "cspca", "train", toy.folder, "-o", tmp_path, *options, monkeypatch=monkeypatch)
    assert [member.step for member in Detector.load(tmp_path / "model").manifest.members] == [2]


if __name__ == "__main__":
    with process_group(CPU) as rank:
        gradients = {name: gradient(Dataset.open(Path(sys.argv[1])), name, rank) for name in NAMES}
        if rank.number == 0:
            torch.save(gradients, sys.argv[2])
