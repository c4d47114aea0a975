"""Progress through many cases: a bar on a terminal, and a plain line a case anywhere else."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

logger = logging.getLogger(__name__)


@contextmanager
def progress(total: int, title: str) -> Iterator[Callable[[str], None]]:
    """Yield a function to call once for each finished case, with a line that says how it went."""
    numbers = count(1)
    if not sys.stdout.isatty():
        yield lambda line: logger.info("[%d/%d] %s", next(numbers), total, line)
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    with Progress(title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)) as bar:
        task = bar.add_task(title, total=total)

        def advance(line: str) -> None:
            bar.console.out(line, highlight=False)
            bar.advance(task)

        yield advance
