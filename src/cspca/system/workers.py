"""Worker processes in which a crash or a hang costs one job.

They are spawned, not forked, so they inherit neither torch nor its threads.
"""

import errno
import logging
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from multiprocessing.connection import Connection
from multiprocessing.connection import wait as wait_for_pipes
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from pebble import ProcessExpired, ProcessPool

from cspca.errors import CspcaError

logger = logging.getLogger(__name__)

Job = TypeVar("Job")
Value = TypeVar("Value")

TIME_LIMIT_S = 600.0
TRACEBACK_HELP = "Print the whole traceback when a case fails unexpectedly. It may show patients' names and paths."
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
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPool(count, initializer=_set_up_worker, initargs=(tracebacks,), context=context)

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

    def _start(self, work: Callable[[Job], Value], job: Job) -> Future[Value | Failure]:
        return self._pool.schedule(_attempt, (work, job), timeout=self._time_limit_s)

    def _take_finished(self, running: dict[Future[Value | Failure], Job]) -> Outcome[Job, Value]:
        """Wait for a job to finish, and remove it from `running`."""
        finished, _ = wait(running, return_when=FIRST_COMPLETED)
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
            raise CspcaError(
                "The worker processes ended before they could start work: check the free memory. "
                'A Python script must make this call under `if __name__ == "__main__":`.'
            ) from cause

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


# The earlier pool, until its callers have moved to `Workers`.
@dataclass(frozen=True)
class _Question:
    content: object


class _Worker(Generic[Job]):
    """One process, with the job that it is on."""

    job: Job
    since: float

    def __init__(self, work: Any) -> None:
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

    def __init__(self, work: Any, jobs: Iterable[Job], *, workers: int, time_limit_s: float = TIME_LIMIT_S) -> None:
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
            wait_for_pipes([worker.pipe for worker in self._busy], timeout=min(1, self._time_limit_s))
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


def _unused(exit_code: int | None) -> str:
    if exit_code == -signal.SIGKILL:
        return "The process that handled it was killed, perhaps for want of memory: run again with more."
    how = signal.strsignal(-exit_code) if exit_code and exit_code < 0 else f"exit status {exit_code}"
    return f"The process that handled it crashed ({how}){_DAMAGED}"


def _serve(work: Any, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # native decoders print paths, which often hold patients' names
    threading.Thread(target=_die_with_parent, daemon=True).start()
    while True:
        job = pipe.recv()
        try:
            _do(work, job, pipe)
        except Exception as error:
            pipe.send(Failure.of(error))


def _do(work: Any, job: Job, pipe: Connection) -> None:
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
