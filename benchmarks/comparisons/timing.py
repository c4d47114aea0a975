"""Wall-clock time and peak memory, of functions and of whole processes."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

CSPCA = Path(sys.executable).with_name("cspca")
UNSET = ("OMP_", "MKL_", "OPENBLAS_", "ITK_", "PYTHONDONTWRITEBYTECODE")
"""The starts of the names of settings that a user's shell would not have."""

# A child's peak memory starts at its parent's, so the parent must be a small process and not this one.
STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
sys.exit(bool(status))
"""
WITHOUT_BFLOAT16 = """
import runpy, sys, cspca.system.hardware
cspca.system.hardware.has_bfloat16 = lambda device: False
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    """The peak resident size of its largest process."""
    lines: list[str]


def run(*arguments: object, float32: bool = False, folder: Path | None = None) -> Run:
    """Run Python in a new process that sees no GPU. With `float32`, a script runs as on a CPU that has no bfloat16."""
    words = ["-c", WITHOUT_BFLOAT16] * float32 + [str(argument) for argument in arguments]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(UNSET)}
    done = subprocess.run(
        [sys.executable, "-S", "-c", STOPWATCH, *words],
        env=environment | {"CUDA_VISIBLE_DEVICES": ""},
        cwd=folder,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{' '.join(map(str, arguments))} failed:\n{done.stderr}")
    *lines, figures = done.stdout.splitlines()
    return Run(*map(float, figures.split()), lines)


def typical_run(*arguments: object, repeats: int, float32: bool = False) -> Run:
    """The median of an odd number of runs."""
    runs = sorted((run(*arguments, float32=float32) for _ in range(repeats)), key=lambda each: each.seconds)
    return runs[repeats // 2]


def seconds(work: Callable[[], object], *, repeats: int = 3) -> float:
    """The median time of a call."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
