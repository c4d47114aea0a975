"""The machine, and how fast it can do arithmetic."""

import platform
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from comparisons.timing import seconds
from cspca.system.hardware import allowed_cores, has_bfloat16

CPU = torch.device("cpu")


def describe_machine() -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    cpu = f"{fields.get('model name', platform.machine())} (family {fields.get('cpu family', 'unknown')})"
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return (
        f"{allowed_cores()} cores of {cpu} {'with' if has_bfloat16(CPU) else 'without'} bfloat16, {gpu}, "
        f"Python {platform.python_version()}, torch {torch.__version__}."
    )


def operations(work: Callable[[], object]) -> int:
    """The floating-point operations in a call's convolutions."""
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


@cache
def operations_a_second(device: torch.device = CPU) -> float:
    """The best rate of a large matrix product, in the fastest native precision."""
    side = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(side, side, device=device, dtype=torch.bfloat16 if has_bfloat16(device) else torch.float32)
    return 2 * side**3 / min(seconds(lambda: (matrix @ matrix)[0, 0].item(), repeats=1) for _ in range(20))
