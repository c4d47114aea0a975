"""Sharing independent pieces of torch's work among the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Value = TypeVar("Value")


def side_by_side(tasks: Sequence[Callable[[], Value]]) -> list[Value]:
    """Run each task on one core, with as many at a time as torch has threads.

    Left to itself, torch splits every small operation among threads that spin while they wait for each other. On a busy
    machine that is up to thirty times slower.
    """
    threads = torch.get_num_threads()
    if threads == 1:
        return [task() for task in tasks]
    try:
        with ThreadPoolExecutor(threads, initializer=_compute_alone) as pool:
            return list(pool.map(lambda task: task(), tasks))
    finally:
        torch.set_num_threads(threads)  # which is also the default for threads that start later


def _compute_alone() -> None:
    torch.get_num_threads()  # a thread's first use of torch resets its count, so that must come first
    torch.set_num_threads(1)
