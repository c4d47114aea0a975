"""A batch from start to end. This process holds the model, and workers read and write around it."""

from __future__ import annotations

import gc
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cspca.batch import stages
from cspca.batch.checks import remedy
from cspca.batch.console import case_line
from cspca.batch.ledger import Ledger
from cspca.batch.output import OutputFolder
from cspca.batch.stages import Job, Predicted, Prepared
from cspca.errors import CspcaError
from cspca.model.training_exams import TrainingExams
from cspca.readers.cases import CaseSource
from cspca.system.hardware import Device
from cspca.system.progress import progress
from cspca.system.ranks import Rank
from cspca.system.workers import Failure, Outcome, Workers
from cspca.writers.result import Result
from cspca.writers.summary import Status

if TYPE_CHECKING:
    from cspca.detector import Detector

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Batch:
    """This rank's share of the cases in a ledger."""

    ledger: Ledger
    model: Path
    device: Device
    rank: Rank
    workers: int
    tracebacks: bool = False

    @property
    def output(self) -> OutputFolder:
        return self.ledger.output

    def run(self) -> None:
        """Do the cases that are not finished, and write the overview.

        Raises:
            CspcaError: The model does not load, or the output folder has stopped taking files.
        """
        try:
            with self.output.locked(self.rank), self._overview_afterwards():
                share = self.rank.share(self.ledger.cases)
                unfinished = [case for case in share if self.ledger.entry(case).status is not Status.DONE]
                logger.info("%d to do and %d already done.", len(unfinished), len(share) - len(unfinished))
                self._do(unfinished)
        except OSError as cause:
            stop = f"Stopped, because {self.output.path} cannot be written ({cause.strerror})"
            raise CspcaError(f"{stop}: {remedy(cause.errno)}. Finished cases are kept.") from cause

    def _do(self, cases: Sequence[CaseSource]) -> None:
        for case in cases:
            self.output.reopen(case.name)
            if case.refusal:
                logger.info(self._settle(case.name, Failure(case.refusal)))
        jobs = [self._job(case) for case in cases if not case.refusal]
        if not jobs:
            return
        try:
            with Workers(min(self.workers, len(jobs)), tracebacks=self.tracebacks) as workers:
                self._run_stages(jobs, workers)
        except BaseException:
            for job in jobs:
                self.output.discard(job.source.name)
            raise

    def _job(self, case: CaseSource) -> Job:
        return Job(
            source=case,
            options=self.ledger.options,
            spacing=self.ledger.manifest.spacing,
            fingerprint=self.ledger.fingerprints[case.name],
            staging=self.output.staging(case.name),
            destination=self.output.path / case.name,
        )

    def _run_stages(self, jobs: Sequence[Job], workers: Workers) -> None:
        read = workers.map(stages.read, jobs, prefetch=workers.count)
        detector = self._load_detector()  # while the workers start and read
        predict = partial(stages.predict, detector, TrainingExams.open(self.model))
        self.ledger.write_overview()  # so that a run that is killed leaves its lookup table, and no stale summary
        with progress(len(jobs), "Predicting") as advance:

            def finish(job: Job, value: Result | Failure) -> None:
                advance(self._settle(job.source.name, value))

            predicted = _predict(read, predict, workers, on_failure=finish)
            for written in workers.map(stages.write, predicted):
                finish(written.job.job, written.value)

    def _load_detector(self) -> Detector:
        with _without_garbage_collection():
            from cspca.detector import Detector

        detector = Detector.load(self.model, device=self.device, threshold=self.ledger.options.threshold)
        logger.info("Model %s, on %s.", detector.identity, detector.device)
        return detector

    def _settle(self, case: str, value: Result | Failure) -> str:
        """Put a case's files in place or record its failure, and return a line that says which."""
        if isinstance(value, Result):
            try:
                self.output.commit(case)
                return case_line(value)
            except CspcaError as error:
                value = Failure.of(error)
        if value.errno and value.is_disk_fault:
            raise OSError(value.errno, os.strerror(value.errno))
        self.output.fail(case, value.reason)
        return f"{case}: FAILED. {value.reason}"

    @contextmanager
    def _overview_afterwards(self) -> Iterator[None]:
        try:
            yield
        except (OSError, KeyboardInterrupt):
            with suppress(OSError):  # then the one from the start stays, in which these cases are pending
                self.ledger.write_overview()
            raise
        self.ledger.write_overview()


def _predict(
    read: Iterable[Outcome[Job, Prepared]],
    predict: Callable[[Job, Prepared], Predicted],
    workers: Workers,
    *,
    on_failure: Callable[[Job, Failure], None],
) -> Iterator[Predicted]:
    """Predict each case that has been read, in this process."""
    for outcome in read:
        if isinstance(outcome.value, Failure):
            on_failure(outcome.job, outcome.value)
            continue
        predicted = workers.run_here(partial(predict, outcome.job), outcome.value)
        if isinstance(predicted, Failure):
            on_failure(outcome.job, predicted)
        else:
            yield predicted


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Torch's objects live as long as the process. Searching them for garbage, on import and at exit, takes 0.5 s."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
