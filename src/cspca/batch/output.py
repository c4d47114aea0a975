"""The output folder: what in it is ours, what is finished, and how files get there whole.

Its hidden `.cspca` folder holds:

    staging/<case>/    files being written. A case's folder only ever receives finished files.
    written/<case>     the name and checksum of each file put in the case's folder. No others are ever deleted.
    failed/<case>      why the case failed, for whichever rank writes the summary.
    <rank>.lock        held while that rank runs.

The files at the top of the output folder count as those of the case `.overview`.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from cspca.batch.edits import keep_copy
from cspca.errors import CspcaError
from cspca.model.manifest import MANIFEST_NAME
from cspca.system.ranks import Rank
from cspca.system.storage import checksum, whole_file
from cspca.writers.lookup import LOOKUP_NAME
from cspca.writers.report.pages import INDEX_NAME
from cspca.writers.result import RESULT_NAME, Result, read_result
from cspca.writers.summary import SUMMARY_NAME

STATE = ".cspca"
OVERVIEW = ".overview"
TABLES = (SUMMARY_NAME, LOOKUP_NAME)
OVERVIEW_FILES = (*TABLES, INDEX_NAME, MANIFEST_NAME)


def stored_result(folder: Path) -> Result | None:
    """The result in a case's folder, if there is one that can be read."""
    with suppress(CspcaError):
        return read_result(folder / RESULT_NAME)
    return None


@dataclass(frozen=True)
class OutputFolder:
    path: Path

    @contextmanager
    def locked(self, rank: Rank) -> Iterator[None]:
        """Hold the folder for this rank, and refuse if another run does."""
        for part in ("staging", "written", "failed"):
            (self.path / STATE / part).mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / STATE / f"{rank.number}.lock").acquire(blocking=False)
        except Timeout as cause:
            raise CspcaError(f"Another run is writing to {self.path}: wait for it, or name another folder.") from cause
        with held:
            yield

    def cases(self) -> set[str]:
        """The names of the folders that may hold a result."""
        return {file.parent.name for file in self.path.glob(f"*/{RESULT_NAME}")}

    def result(self, case: str) -> Result | None:
        """A case's result, if it and all its files are there."""
        result = stored_result(self.path / case)
        return result if result and all((self.path / case / name).is_file() for name in result.files) else None

    def failure(self, case: str) -> str | None:
        """Why the last attempt at a case failed, if it did."""
        with suppress(FileNotFoundError):
            return self._state("failed", case).read_text(encoding="utf-8") or None
        return None

    def staging(self, case: str) -> Path:
        return self._state("staging", case)

    def discard(self, case: str) -> None:
        """Remove a case's staged files."""
        shutil.rmtree(self.staging(case), ignore_errors=True)

    def reopen(self, case: str) -> None:
        """Forget an earlier attempt that failed or was cut short."""
        self.discard(case)
        self._state("failed", case).unlink(missing_ok=True)

    def fail(self, case: str, reason: str) -> None:
        """Record why a case failed. An earlier result of it stays."""
        self.discard(case)
        self._state("failed", case).write_text(reason, encoding="utf-8", errors="replace")

    def commit(self, case: str) -> None:
        """Put a case's staged files in place of its old ones. `result.json` is the first to go and the last to come."""
        folder, ours = self.path / case, self._files_of(case)
        staged = sorted(self.staging(case).iterdir(), key=lambda file: file.name == RESULT_NAME)
        if folder.is_file() or any(file.name not in ours and os.path.lexists(folder / file.name) for file in staged):
            raise CspcaError(f"{case} in the output folder holds files that predict did not write: move them away.")
        for name, written in ours.items():
            if written and (folder / name).is_file() and checksum(folder / name) != written:
                keep_copy(folder / name)
        checksums = {file.name: checksum(file) for file in staged}
        _record(self._state("written", case), checksums | dict.fromkeys(ours, ""))  # if killed now, all are still ours
        for name in sorted(ours, key=lambda name: name != RESULT_NAME):
            (folder / name).unlink(missing_ok=True)
        if folder.exists():  # the user may keep files of their own there
            for file in staged:
                file.rename(folder / file.name)
            self.staging(case).rmdir()
        else:
            self.staging(case).rename(folder)
        _record(self._state("written", case), checksums)

    @contextmanager
    def new_overview(self) -> Iterator[Path]:
        """Yield a folder whose files then move to the top of the output folder. Ranks take turns at this."""
        with FileLock(self.path / STATE / f"{OVERVIEW}.lock"):
            self.discard(OVERVIEW)
            self.staging(OVERVIEW).mkdir()
            try:
                yield self.staging(OVERVIEW)
                self._commit_overview()
            finally:
                self.discard(OVERVIEW)

    def _commit_overview(self) -> None:
        written, staging = self._recorded(OVERVIEW), self.staging(OVERVIEW)
        checksums = {file.name: checksum(file) for file in staging.iterdir()}
        _record(staging / OVERVIEW, written | checksums)  # before anything is replaced, as the disk may be full
        for name in checksums.keys() & TABLES:
            if (self.path / name).is_file() and checksum(self.path / name) not in (written.get(name), checksums[name]):
                keep_copy(self.path / name)
        for name in checksums:
            (staging / name).replace(self.path / name)
        (staging / OVERVIEW).replace(self._state("written", OVERVIEW))

    def _files_of(self, case: str) -> dict[str, str]:
        """What was written for a case. A result lists its files too, in case the hidden folder was not copied."""
        recorded = self._recorded(case)
        result = None if recorded else stored_result(self.path / case)
        if result and result.fingerprint:
            return {Path(name).name: "" for name in (RESULT_NAME, *result.files)}
        return recorded

    def _recorded(self, case: str) -> dict[str, str]:
        """Checksums by file name. One that is not known, as in format 1, is empty."""
        with suppress(FileNotFoundError):
            lines = (line.partition(" ") for line in self._state("written", case).read_text().splitlines())
            return {Path(name).name: written for name, _, written in lines}
        return {}

    def _state(self, part: str, case: str) -> Path:
        return self.path / STATE / part / case


def _record(path: Path, checksums: Mapping[str, str]) -> None:
    with whole_file(path) as partial:
        partial.write_text("\n".join(f"{name} {written}" for name, written in sorted(checksums.items())))
