"""Which device to compute on, with how many threads, and in which precision."""

import math
import os
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from cspca.errors import CspcaError

if TYPE_CHECKING:
    import torch

CGROUP = Path("/sys/fs/cgroup")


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
    if choice != Device.CPU and torch.cuda.is_available():
        rank = int(os.environ.get("LOCAL_RANK", os.environ.get("SLURM_LOCALID", "0")))
        return torch.device("cuda", rank % torch.cuda.device_count())
    if choice == Device.CUDA:
        raise CspcaError("CUDA was asked for, but torch sees no GPU: check the driver, or use --device cpu.")
    return torch.device("cpu")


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
