"""Worker processes in which a crash or a hang costs one job.

They are spawned, not forked, so they inherit neither torch nor its threads, and they talk through pipes alone, so they
need no temporary folder and no shared memory.
"""

import errno
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from cspca.errors import CspcaError

Job = TypeVar("Job")
Value = TypeVar("Value")
Work = Callable[[Job], Generator[Any, Any, Value]] | Callable[[Job], Value]

TIME_LIMIT_S = 600.0
_DAMAGED = ": its files are probably damaged, so export them again."


@dataclass(frozen=True)
class Failure:
    """Why a job has no value. `errno` is set if an `OSError` was the cause."""

    reason: str
    errno: int | None = None

    @property
    def is_disk_fault(self) -> bool:
        """A full or read-only disk would fail every further job too."""
        return self.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)

    @classmethod
    def of(cls, error: Exception) -> Self:
        if isinstance(error, CspcaError):
            return cls(str(error))
        if isinstance(error, OSError) and error.errno:
            return cls(f"A file could not be read or written ({error.strerror}): fix that and run again.", error.errno)
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__} in {Path(place.filename).name}:{place.lineno}"
        return cls(f"Something unforeseen went wrong ({cause}): check the files, and report this if they are sound.")


@dataclass(frozen=True)
class Outcome(Generic[Job, Value]):
    job: Job
    value: Value | Failure


@dataclass(frozen=True)
class _Question:
    content: object


class _Worker(Generic[Job]):
    """One process, with the job that it is on."""

    job: Job
    since: float

    def __init__(self, work: Work[Job, Any]) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(work, theirs), daemon=True)
        self.process.start()
        theirs.close()

    def send(self, message: object) -> None:
        with suppress(ConnectionError):  # it has died, which the next read reports
            self.pipe.send(message)
        self.since = time.monotonic()

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


class WorkerPool(Generic[Job, Value]):
    """Runs a picklable function on each job. Entering starts the first jobs, and leaving ends every worker.

    The function may be a generator: what it yields goes to the `answer` given to `outcomes`, which runs in this
    process, and the reply is sent back in. That is how the workers share one loaded model.
    """

    def __init__(
        self, work: Work[Job, Value], jobs: Iterable[Job], *, workers: int, time_limit_s: float = TIME_LIMIT_S
    ) -> None:
        self._work, self._jobs, self._size, self._time_limit_s = work, iter(jobs), workers, time_limit_s
        self._busy: list[_Worker[Job]] = []

    def __enter__(self) -> Self:
        for _ in range(self._size):
            self._start_next()
        return self

    def __exit__(self, *_: object) -> None:
        while self._busy:
            self._busy.pop().stop()

    def outcomes(self, answer: Callable[[Any], object] = lambda question: None) -> Iterator[Outcome[Job, Value]]:
        """Every job's outcome, as it finishes. An exception in `answer` fails the job that asked."""
        while self._busy:
            wait([worker.pipe for worker in self._busy], timeout=min(1, self._time_limit_s))
            for worker in list(self._busy):
                if (outcome := self._attend(worker, answer)) is not None:
                    yield outcome

    def _attend(self, worker: _Worker[Job], answer: Callable[[Any], object]) -> Outcome[Job, Value] | None:
        if not worker.pipe.poll():
            if time.monotonic() - worker.since < self._time_limit_s:
                return None
            return self._give_up(worker, f"It was stopped after {self._time_limit_s:g} s without progress{_DAMAGED}")
        try:
            message = worker.pipe.recv()
        except (EOFError, OSError):
            worker.process.join(timeout=1)
            return self._give_up(worker, _cause_of_death(worker.process.exitcode))
        if isinstance(message, _Question):
            try:
                worker.send(answer(message.content))
                return None
            except Exception as error:
                message = Failure.of(error)
                worker.send(message)
        outcome = Outcome(worker.job, message)
        self._busy.remove(worker)
        self._start_next(worker)
        return outcome

    def _give_up(self, worker: _Worker[Job], reason: str) -> Outcome[Job, Value]:
        self._busy.remove(worker)
        worker.stop()
        self._start_next()
        return Outcome(worker.job, Failure(reason))

    def _start_next(self, idle: _Worker[Job] | None = None) -> None:
        for job in self._jobs:
            worker = idle or _Worker(self._work)
            worker.job = job
            self._busy.append(worker)
            worker.send(job)
            return
        if idle:
            idle.stop()


def _cause_of_death(exit_code: int | None) -> str:
    if exit_code == -signal.SIGKILL:
        return "The process that handled it was killed, perhaps for want of memory: run again with more."
    how = signal.strsignal(-exit_code) if exit_code and exit_code < 0 else f"exit status {exit_code}"
    return f"The process that handled it crashed ({how}){_DAMAGED}"


def _serve(work: Work[Job, Value], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # native decoders print paths, which often hold patients' names
    threading.Thread(target=_die_with_parent, daemon=True).start()
    while True:
        job = pipe.recv()
        try:
            _do(work, job, pipe)
        except Exception as error:
            pipe.send(Failure.of(error))


def _do(work: Work[Job, Value], job: Job, pipe: Connection) -> None:
    value = work(job)
    if not isinstance(value, Generator):
        pipe.send(value)
        return
    reply = None
    try:
        while not isinstance(reply, Failure):
            pipe.send(_Question(value.send(reply)))
            reply = pipe.recv()
    except StopIteration as finished:
        pipe.send(finished.value)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
