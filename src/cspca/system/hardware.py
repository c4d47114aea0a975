"""Which device to compute on, with how many threads, and in which precision."""

import logging
import math
import os
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from cspca.errors import CspcaError
from cspca.system.ranks import Rank

if TYPE_CHECKING:
    import torch

CGROUP = Path("/sys/fs/cgroup")

log = logging.getLogger(__name__)


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


def allowed_cores() -> int:
    """The cores that this process may use. `docker run --cpus` sets a quota that torch and ITK do not see."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup versions 2 and 1
        with suppress(OSError, ValueError):  # not this version, or a quota of "max"
            quota, period = (int(word) for file in files for word in (CGROUP / file).read_text().split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def let_idle_threads_sleep() -> None:
    """Call this before torch is imported.

    Its threads otherwise spin while they wait for each other. That takes the cores from the workers, and when a busy
    machine puts two of the threads on one core, the ensemble is thirty times slower.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def select_device(choice: Device | str) -> "torch.device":
    """The device to use; under torchrun or Slurm, this rank's GPU. It also caps torch at the cores allowed."""
    import torch

    if choice not in set(Device):
        raise CspcaError(f"{choice!r} is not a device: use auto, cpu or cuda.")
    torch.set_num_threads(min(torch.get_num_threads(), allowed_cores()))
    if choice == Device.CPU or (choice == Device.AUTO and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise CspcaError("CUDA was asked for, but torch sees no GPU: check the driver, or use --device cpu.")
    gpu = torch.device("cuda", Rank.from_environment().local % torch.cuda.device_count())
    if _has_kernels(gpu):
        return gpu
    problem = f"This build of torch cannot run on the {torch.cuda.get_device_name(gpu)}"
    if choice == Device.CUDA:
        raise CspcaError(f"{problem}: install one that can (see pytorch.org), or use --device cpu.")
    log.warning("%s, so the CPU is used: install one that can (see pytorch.org).", problem)
    return torch.device("cpu")


def _has_kernels(gpu: "torch.device") -> bool:
    """Whether torch can run on a GPU. It calls any GPU available, even one that is too old or too new for its build."""
    import torch

    try:
        torch.ones(1, device=gpu).add(1).item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise
        return False
    return True


def device_name(device: "torch.device") -> str:
    import torch

    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, threads: {torch.get_num_threads()}"


def has_bfloat16(device: "torch.device") -> bool:
    """Whether the hardware computes in bfloat16 natively. Emulating it is slower than float32."""
    import torch

    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


def inference_precision(device: "torch.device") -> "torch.dtype":
    """The fastest native precision. GPUs get float16, which is finer than bfloat16 and all that a T4 has."""
    import torch

    if device.type == "cuda":
        return torch.float16 if torch.cuda.get_device_capability(device) >= (7, 0) else torch.float32
    return torch.bfloat16 if has_bfloat16(device) else torch.float32
