"""Worker processes in which a crash or a hang costs one job.

They are spawned, not forked, so they inherit neither torch nor its threads.
"""

import errno
import logging
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Generic, Self, TypeVar

from pebble import ProcessExpired, ProcessPool

from cspca.errors import CspcaError

logger = logging.getLogger(__name__)

Job = TypeVar("Job")
Value = TypeVar("Value")

TIME_LIMIT_S = 600.0
TRACEBACK_HELP = "Print the whole traceback when a case fails unexpectedly. It may show patients' names and paths."
MOST_JOBS_AHEAD = 10
"""A job that waits this many time limits for a worker has been lost with its pool."""
_POOL_LOST = (
    "The worker processes have ended, perhaps for lack of memory: run again, with fewer --workers. "
    'A Python script must make this call under `if __name__ == "__main__":`.'
)
_DAMAGED = ": its files are probably damaged, so export them again."


@dataclass(frozen=True)
class Failure:
    """Why a job has no value.

    Attributes:
        reason: A sentence for the user. It leaves out the text of an unexpected error, which may name a patient.
        errno: Set if an `OSError` was the cause.
        traceback: Of an unexpected error.
    """

    reason: str
    errno: int | None = None
    traceback: str | None = field(default=None, repr=False, compare=False)

    @property
    def is_disk_fault(self) -> bool:
        """Whether the disk is full or read-only, which would fail every further job too."""
        return self.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)

    @classmethod
    def of(cls, error: Exception) -> Self:
        if isinstance(error, CspcaError):
            return cls(str(error))
        details = "".join(traceback.format_exception(error))
        if isinstance(error, MemoryError):
            return cls("There was not enough memory: run again with more, or with fewer --workers.", traceback=details)
        if isinstance(error, OSError) and error.errno:
            reason = f"A file could not be read or written ({error.strerror}): fix that and run again."
            return cls(reason, error.errno, details)
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__} in {Path(place.filename).name}:{place.lineno}"
        advice = "check the files, and if they are sound, report what --traceback prints"
        return cls(f"Something unexpected went wrong ({cause}): {advice}.", traceback=details)


@dataclass(frozen=True)
class Outcome(Generic[Job, Value]):
    job: Job
    value: Value | Failure


class Workers:
    """A pool of processes. Leaving its `with` block ends them, with any jobs that they are on.

    Args:
        count: How many processes.
        tracebacks: Log the traceback of each unexpected error, and let the workers write to stderr.
        time_limit_s: For each job.
    """

    def __init__(self, count: int, *, tracebacks: bool = False, time_limit_s: float = TIME_LIMIT_S) -> None:
        self.count, self._tracebacks, self._time_limit_s = count, tracebacks, time_limit_s
        self._pool = self._new_pool()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.stop()
        self._pool.join()

    def map(
        self, work: Callable[[Job], Value], jobs: Iterable[Job], *, prefetch: int = 0
    ) -> Iterator[Outcome[Job, Value]]:
        """Run a picklable function on each job, and yield the outcomes as they come.

        Jobs are drawn only as outcomes are taken, so one stage's outcomes can feed the next stage's jobs in bounded
        memory. The first `prefetch` jobs start at once.
        """
        waiting = iter(jobs)
        running = {self._start(work, job): job for job in islice(waiting, prefetch)}

        def outcomes() -> Iterator[Outcome[Job, Value]]:
            for job in waiting:
                running[self._start(work, job)] = job
                if len(running) > self.count or any(future.done() for future in running):
                    yield self._take_finished(running)
            while running:
                yield self._take_finished(running)

        return outcomes()

    def run_here(self, work: Callable[[Job], Value], job: Job) -> Value | Failure:
        """Run a job in this process, such as one that needs the model. An error becomes a `Failure`, as in a worker."""
        return self._logged(_attempt(work, job))

    def _new_pool(self) -> ProcessPool:
        context = multiprocessing.get_context("spawn")
        return ProcessPool(self.count, initializer=_set_up_worker, initargs=(self._tracebacks,), context=context)

    def _start(self, work: Callable[[Job], Value], job: Job) -> Future[Value | Failure]:
        with suppress(RuntimeError):  # pebble gives up a pool in which a worker dies while all are idle
            return self._pool.schedule(_attempt, (work, job), timeout=self._time_limit_s)
        self._pool.join()
        self._pool = self._new_pool()
        return self._pool.schedule(_attempt, (work, job), timeout=self._time_limit_s)

    def _take_finished(self, running: dict[Future[Value | Failure], Job]) -> Outcome[Job, Value]:
        """Wait for a job to finish, and remove it from `running`."""
        finished, _ = wait(running, timeout=MOST_JOBS_AHEAD * self._time_limit_s, return_when=FIRST_COMPLETED)
        if not finished:
            raise CspcaError(_POOL_LOST)
        oldest = next(future for future in running if future in finished)
        return Outcome(running.pop(oldest), self._value(oldest))

    def _value(self, future: Future[Value | Failure]) -> Value | Failure:
        try:
            return self._logged(future.result())
        except TimeoutError:
            return Failure(f"It was stopped after {self._time_limit_s:g} s without progress{_DAMAGED}")
        except ProcessExpired as death:
            return Failure(_cause_of_death(death.exitcode))
        except BrokenExecutor as cause:
            raise CspcaError(_POOL_LOST) from cause

    def _logged(self, value: Value | Failure) -> Value | Failure:
        if self._tracebacks and isinstance(value, Failure) and value.traceback:
            logger.error(value.traceback)
        return value


def _attempt(work: Callable[[Job], Value], job: Job) -> Value | Failure:
    try:
        return work(job)
    except Exception as error:
        return Failure.of(error)


def _cause_of_death(exit_code: int) -> str:
    if exit_code == -signal.SIGKILL:
        return "The process that handled it was killed, perhaps for lack of memory: run again with more."
    how = signal.strsignal(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
    return f"The process that handled it crashed ({how}){_DAMAGED}"


def _set_up_worker(keep_stderr: bool) -> None:
    if not keep_stderr:  # native decoders print paths, which often hold patients' names
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)
