"""Training in several processes under torchrun, which share each batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed, nn

from cspca.system.ranks import Rank

LONGEST_WAIT = timedelta(hours=6)
"""The other processes wait while the first validates."""


@contextmanager
def process_group(device: torch.device) -> Iterator[Rank]:
    """Join torchrun's other processes, if there are any, and yield this one's rank."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    rank = Rank.from_torchrun()
    if rank.count == 1:
        yield rank
        return
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, rank=rank.number, world_size=rank.count, timeout=LONGEST_WAIT)
    try:
        yield rank
    finally:
        distributed.destroy_process_group()


def mean_over_ranks(tensor: Tensor) -> Tensor:
    """The mean over all processes of a count or a figure. No gradient passes through it."""
    if not distributed.is_initialized():
        return tensor
    total = tensor.detach().clone(memory_format=torch.contiguous_format)
    distributed.all_reduce(total)
    return total / distributed.get_world_size()


def shared_over_ranks(network: nn.Module, device: torch.device) -> nn.Module:
    """The network with its gradients taken over all processes, and on GPUs its batch statistics too."""
    if not distributed.is_initialized():
        return network
    if device.type == "cuda":
        network = nn.SyncBatchNorm.convert_sync_batchnorm(network)
    return nn.parallel.DistributedDataParallel(network)
