"""Training in several processes under torchrun, with the same gradient as one process would have."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, distributed, nn


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join torchrun's other processes, if there are any."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def mean_over_ranks(tensor: Tensor) -> Tensor:
    """Differentiable, so that batch statistics may pass through it."""
    return _MeanOverRanks.apply(tensor) if world_size() > 1 else tensor


class _MeanOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: object, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total / world_size()

    @staticmethod
    def backward(ctx: object, *gradients: Tensor) -> Tensor:
        return mean_over_ranks(gradients[0])


def shared_over_ranks(network: nn.Module) -> nn.Module:
    """The network, with its gradients and batch statistics taken over all processes."""
    if world_size() == 1:
        return network
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            module.forward = partial(_shared_batch_norm, module)  # type: ignore[method-assign]
    return nn.parallel.DistributedDataParallel(network)


def _shared_batch_norm(norm: nn.BatchNorm2d | nn.BatchNorm3d, batch: Tensor) -> Tensor:
    """The training pass of batch norm over all processes. torch's SyncBatchNorm does not run on a CPU."""
    values = batch.to(norm.weight.dtype).movedim(1, -1)
    voxels = values.flatten(0, -2)
    mean = mean_over_ranks(voxels.mean(dim=0))
    variance = mean_over_ranks((voxels - mean).square().mean(dim=0))
    for name, statistic in (("running_mean", mean), ("running_var", variance)):
        norm.get_buffer(name).lerp_(statistic.detach(), norm.momentum or 0.1)
    normalised = (values - mean) * (variance + norm.eps).rsqrt() * norm.weight + norm.bias
    return normalised.movedim(-1, 1).to(batch.dtype)
