"""Training samples a second, against a plain MONAI loop: same network, batch and loss, cached data, eager float32."""

import itertools
import time

import torch
from monai.networks.nets import DynUNet

from cspca_training.fitting.step import Stepper
from cspca_training.losses import loss_terms
from cspca_training.network import build_network
from cspca_training.sampling.bank import Bank
from cspca_training.sampling.sampler import Sampler


def our_step(dataset, recipe, device, *, full_precision=False):
    """A step as `cspca train` takes it in a full-length fold, drawing its batch too."""
    sampler = Sampler(Bank.load(dataset, dataset.cases, recipe, device), recipe, size=recipe.schedule.batch)
    network = build_network(recipe).to(device)
    stepper = Stepper(network, sampler.draw, recipe, compiled=device.type == "cuda", full_precision=full_precision)
    return lambda: stepper(recipe.schedule.learning_rate)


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
