"""Training in several processes under torchrun, with the same gradient as one process would have."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, distributed, nn
from torch.distributed.nn.functional import all_reduce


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
    return all_reduce(tensor) / world_size() if world_size() > 1 else tensor


def shared_over_ranks(network: nn.Module) -> nn.Module:
    """The network, with its gradients and batch statistics taken over all processes."""
    if world_size() == 1:
        return network
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            module.forward = _SharedBatchNorm(module)  # type: ignore[method-assign]
    return nn.parallel.DistributedDataParallel(network)


class _SharedBatchNorm:
    """The training pass of batch norm over all processes. torch's SyncBatchNorm does not run on a CPU."""

    def __init__(self, norm: nn.Module) -> None:
        self._tensors = norm

    def __call__(self, batch: Tensor) -> Tensor:
        norm, values = self._tensors, batch.float().movedim(1, -1)
        voxels = values.flatten(0, -2)
        mean, square = mean_over_ranks(torch.stack([voxels.mean(dim=0), voxels.square().mean(dim=0)]))
        variance = (square - mean.square()).clamp(min=0)
        norm.get_buffer("running_mean").lerp_(mean.detach(), 0.1)
        norm.get_buffer("running_var").lerp_(variance.detach(), 0.1)
        scale = norm.get_parameter("weight") * (variance + 1e-5).rsqrt()
        return ((values - mean) * scale + norm.get_parameter("bias")).movedim(-1, 1).to(batch.dtype)
