"""A training step on the CPU, against a plain MONAI loop: same network, batch and loss, cached data, eager float32."""

import itertools
import time
from collections.abc import Iterator

import torch
from monai.networks.nets import DynUNet

from comparisons.inputs import Inputs
from comparisons.machine import CPU, operations, operations_a_second
from comparisons.table import Row
from cspca_training.dataset import Dataset
from cspca_training.network.losses import loss_terms
from cspca_training.recipe import Recipe, load_recipe
from cspca_training.sampling.bank import Bank
from cspca_training.sampling.sampler import Sampler
from cspca_training.train.fitting.learner import segmentation_learner
from cspca_training.train.fitting.step import TrainingStep

RECIPES = ("paper-2d-cb", "paper-3d-cb")


def compare(inputs: Inputs) -> Iterator[Row]:
    for name in RECIPES:
        yield compare_steps(Dataset.open(inputs.dataset), load_recipe(name), CPU)


def compare_steps(dataset: Dataset, recipe: Recipe, device: torch.device, *, target: float | None = None) -> Row:
    torch.backends.cudnn.benchmark = False  # torch's default, which our step changes for the whole process
    plain = plain_step(dataset, recipe, device)
    peer, least = seconds_a_step(plain, device), operations(plain) / operations_a_second(device)
    ours = seconds_a_step(our_step(dataset, recipe, device), device)
    batch = recipe.schedule.batch
    return Row(
        work=f"A `{recipe.name}` step on {device.type.upper()}: {batch / ours:.1f} samples a second",
        ours=1000 * ours,
        peer=1000 * peer,
        target=target,
        limit=1000 * least,
        unit="ms",
    )


def our_step(dataset, recipe, device):
    """A step as `cspca train` takes it in a full-length fold, drawing its batch too."""
    learner = segmentation_learner(dataset, dataset.cases, recipe, device, batch=recipe.schedule.batch)
    step = TrainingStep(learner, recipe.schedule, compiled=device.type == "cuda")
    return lambda: step(recipe.schedule.learning_rate)


def plain_step(dataset, recipe, device):
    """A step on batches that already lie on the device."""
    sampler = Sampler(Bank.load(dataset, dataset.cases, recipe, device), recipe, size=recipe.schedule.batch)
    batches = itertools.cycle(
        [(batch.inputs.contiguous(), batch.targets) for batch in (sampler.draw() for _ in range(4))]
    )
    shape = recipe.network
    network = DynUNet(
        recipe.view.dimensions,
        recipe.view.scans,
        3,
        kernel_size=[3] * len(shape.filters),
        strides=shape.strides,
        upsample_kernel_size=shape.strides[1:],
        filters=shape.filters,
        dropout=shape.dropout,
    ).to(device)
    optimiser = torch.optim.Adam(
        network.parameters(), recipe.schedule.learning_rate, weight_decay=recipe.schedule.weight_decay
    )

    def step():
        inputs, targets = next(batches)
        optimiser.zero_grad()
        sum(loss_terms(network(inputs).flatten(2), targets, recipe.loss).values()).backward()
        optimiser.step()

    return step


def seconds_a_step(step, device):
    """The best of three runs, after steps that let a GPU compile and capture its graph."""
    warm_up, steps = (6, 50) if device.type == "cuda" else (1, 1)
    times = []
    for count in (warm_up, steps, steps, steps):
        start = time.perf_counter()
        for _ in range(count):
            step()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / count)
    return min(times[1:])
