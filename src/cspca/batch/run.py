"""A batch from start to end. This process holds the model, and workers read and write around it."""

import gc
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cspca import __version__
from cspca.batch.case import Job, process
from cspca.batch.output import OutputFolder, remedy
from cspca.errors import CspcaError
from cspca.model.manifest import MANIFEST_NAME, Manifest
from cspca.readers.cases import CaseSource, short_hash
from cspca.system.hardware import Device
from cspca.system.progress import progress
from cspca.system.ranks import Rank
from cspca.system.storage import write_json
from cspca.system.workers import Failure, WorkerPool
from cspca.writers.lookup import LOOKUP_NAME, write_lookup
from cspca.writers.report.pages import INDEX_NAME, write_index
from cspca.writers.result import Result
from cspca.writers.summary import SUMMARY_NAME, Entry, Status, write_summary

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Batch:
    """All the cases of an input, of which this rank does its share."""

    cases: Sequence[CaseSource]
    output: OutputFolder
    model: Path
    manifest: Manifest
    device: Device
    workers: int
    rank: Rank

    def run(self) -> None:
        """Do the cases that are not finished, and write the batch's own files.

        Raises:
            CspcaError: The model does not load, or the output folder has stopped taking files.
        """
        try:
            with self.output.locked(self.rank), self._overview_afterwards():
                share = self.rank.share(self.cases)
                unfinished = [case for case in share if self._entry(case).status is not Status.DONE]
                logger.info("%d to do and %d already done.", len(unfinished), len(share) - len(unfinished))
                self._do(unfinished)
        except OSError as cause:
            stop = f"Stopped, because {self.output.path} cannot be written ({cause.strerror})"
            raise CspcaError(f"{stop}: {remedy(cause.errno)}. Finished cases are kept.") from cause

    def entries(self) -> list[Entry]:
        """Where each case stands on disk, whichever rank or run did it."""
        others = sorted(self.output.cases() - {case.name for case in self.cases})
        earlier = [Entry(name, Status.EARLIER, result) for name in others if (result := self.output.result(name))]
        return [*map(self._entry, self.cases), *earlier]

    def _entry(self, case: CaseSource) -> Entry:
        result = self.output.result(case.name)
        if result and result.fingerprint == self._fingerprints[case.name]:
            return Entry(case.name, Status.DONE, result)
        error = case.refusal or self.output.failure(case.name)
        return Entry(case.name, Status.FAILED if error else Status.PENDING, error=error)

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        """Taken once, before any scan is read, so that a file that changes during the run is read again by the next."""
        method = f"{self.manifest.identity().digest} {__version__}"
        return {case.name: short_hash(f"{case.fingerprint} {method}", 32) for case in self.cases}

    def _do(self, cases: Sequence[CaseSource]) -> None:
        for case in cases:
            self.output.reopen(case.name)
            if case.refusal:
                logger.info(self._settle(case.name, Failure(case.refusal)))
        jobs = [
            Job(
                source=case,
                fingerprint=self._fingerprints[case.name],
                folder=self.output.staging(case.name),
                spacing=self.manifest.spacing,
            )
            for case in cases
            if not case.refusal
        ]
        if not jobs:
            return
        try:
            self._predict(jobs)
        except BaseException:
            for job in jobs:
                self.output.discard(job.source.name)
            raise

    def _predict(self, jobs: Sequence[Job]) -> None:
        with WorkerPool[Job, Result](process, jobs, workers=self.workers) as pool:
            with _without_garbage_collection():
                from cspca.detector import Detector  # torch loads while the workers start and read

            detector = Detector.load(self.model, device=self.device)
            logger.info("Model %s, on %s.", detector.identity, detector.device)
            self._write_overview()  # so that a run that is killed leaves its lookup file, and no outdated summary
            outcomes = pool.outcomes(
                lambda asked: detector.predict_working(asked.exam, clinical=asked.scans.clinical, exam=asked.scans)
            )
            with progress(len(jobs), "Predicting") as advance:
                for outcome in outcomes:
                    advance(self._settle(outcome.job.source.name, outcome.value))

    def _settle(self, case: str, value: Result | Failure) -> str:
        """Put a case's files in place or take its old ones away, and say which in a line."""
        if isinstance(value, Result):
            try:
                self.output.commit(case)
                return f"{case}: {_findings(value)}"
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
                self._write_overview()
            raise
        self._write_overview()

    def _write_overview(self) -> None:
        """Write again if another rank got further meanwhile, so that the last summary to be written is complete."""
        identities = {case.name: case.identity for case in self.cases if case.identity}
        written, entries = None, self.entries()
        while written != entries:
            with self.output.batch_files(self.rank) as folder:
                if identities:
                    write_lookup(identities, folder / LOOKUP_NAME, previous=self.output.path / LOOKUP_NAME)
                write_json(folder / MANIFEST_NAME, self.manifest)
                write_summary(entries, folder / SUMMARY_NAME)
                write_index(entries, folder / INDEX_NAME, has_lookup=bool(identities))
            written, entries = entries, self.entries() if self.rank.count > 1 else entries


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Torch's objects live as long as the process. Searching them for garbage, on import and at exit, takes 0.5 s."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _findings(result: Result) -> str:
    count = len(result.lesions)
    if result.likelihood is None:
        return " ".join(["undetermined.", *result.flags])
    found = f"likelihood {result.likelihood:.2f}, {count} lesion candidate{'s' * (count != 1)}."
    return " ".join([found, *result.flags])
