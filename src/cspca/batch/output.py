"""The output folder: what in it is ours, what is finished, and how files get there whole.

Its hidden `.cspca` folder holds:

    staging/<case>/    files being written. A case's folder only ever receives finished files.
    written/<case>     the names of the files that were put in the case's folder. No others are ever deleted.
    failed/<case>      why the case failed, for whichever rank writes the summary.
    <rank>.lock        held while that rank runs.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from cspca.errors import CspcaError
from cspca.model.manifest import MANIFEST_NAME
from cspca.readers.cases import CaseSource
from cspca.system.ranks import Rank
from cspca.writers.lookup import LOOKUP_NAME
from cspca.writers.report.pages import INDEX_NAME
from cspca.writers.result import RESULT_NAME, Result, read_result
from cspca.writers.summary import COLUMNS, SUMMARY_NAME

STATE = ".cspca"
BATCH_FILES = (SUMMARY_NAME, INDEX_NAME, LOOKUP_NAME, MANIFEST_NAME)


@dataclass(frozen=True)
class OutputFolder:
    path: Path

    def check(self, source: Path) -> None:
        """Refuse a folder that cannot be written, or where writing would harm other files. Leaves no trace."""
        self._check_writable()
        if self.path.exists() and source.exists() and self.path.samefile(source):
            raise CspcaError(f"{self.path} is the input, which is never written to: name another output folder.")
        if self._is_ours() or not self.path.exists():
            return
        if taken := [name for name in BATCH_FILES if (self.path / name).exists()]:
            raise CspcaError(f"{self.path / taken[0]} is not from cspca and would be replaced: name another folder.")
        if self.lies_in(source) and any(not file.name.startswith(".") for file in self.path.iterdir()):
            raise CspcaError(f"{self.path} is a part of the input that holds other files: name a new output folder.")

    def check_cases(self, cases: Collection[CaseSource]) -> None:
        """Refuse to give a case a folder that holds scans, as `cspca predict exam -o .` would."""
        folders = {self.path.resolve() / case.name for case in cases}
        if any(folders.intersection(path.resolve().parents) for case in cases for path in case.paths.values()):
            raise CspcaError(f"A case's folder in {self.path} would be the input: name another output folder.")

    def lies_in(self, source: Path) -> bool:
        return self.path.resolve().is_relative_to(source.resolve())

    @contextmanager
    def locked(self, rank: Rank) -> Iterator[None]:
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
        result = self._read(case)
        return result if result and all((self.path / case / name).is_file() for name in result.files) else None

    def failure(self, case: str) -> str | None:
        with suppress(FileNotFoundError):
            return self._state("failed", case).read_text(encoding="utf-8") or None
        return None

    def staging(self, case: str) -> Path:
        return self._state("staging", case)

    def discard(self, case: str) -> None:
        shutil.rmtree(self.staging(case), ignore_errors=True)

    def reopen(self, case: str) -> None:
        """Forget an earlier attempt that failed or was cut short."""
        self.discard(case)
        self._state("failed", case).unlink(missing_ok=True)

    def commit(self, case: str) -> None:
        """Put a case's staged files in place of its old ones."""
        self._clear(case)
        folder = self.path / case
        staged = sorted(self.staging(case).iterdir(), key=lambda file: (file.name == RESULT_NAME, file.name))
        if case.casefold() in BATCH_FILES or folder.is_file() or any(os.path.lexists(folder / f.name) for f in staged):
            raise CspcaError(f"{case} in the output folder holds files that are not from cspca: move them elsewhere.")
        self._state("written", case).write_text("\n".join(file.name for file in staged))
        if not folder.exists():
            self.staging(case).rename(folder)
            return
        for file in staged:  # among the user's own files
            file.rename(folder / file.name)
        self.staging(case).rmdir()

    def fail(self, case: str, reason: str) -> None:
        self.discard(case)
        self._clear(case)
        self._state("failed", case).write_text(reason, encoding="utf-8", errors="replace")

    @contextmanager
    def batch_files(self, rank: Rank) -> Iterator[Path]:
        """Yield a folder whose files then move to the top of the output folder."""
        name = f".rank-{rank.number}"
        self.discard(name)
        self.staging(name).mkdir()
        try:
            yield self.staging(name)
            for file in self.staging(name).iterdir():
                file.replace(self.path / file.name)
        finally:
            self.discard(name)

    def _clear(self, case: str) -> None:
        folder = self.path / case
        if not (written := self._written(case)):
            return
        for name in sorted(written, key=lambda name: name != RESULT_NAME):
            (folder / Path(name).name).unlink(missing_ok=True)
        with suppress(OSError):  # the user keeps files of their own there
            folder.rmdir()
        self._state("written", case).unlink(missing_ok=True)

    def _written(self, case: str) -> Collection[str]:
        """A result lists its own files too, which serves a folder that was copied without the hidden part."""
        with suppress(FileNotFoundError):
            return self._state("written", case).read_text().split()
        return (RESULT_NAME, *result.files) if (result := self._read(case)) else ()

    def _read(self, case: str) -> Result | None:
        with suppress(CspcaError):
            return read_result(self.path / case / RESULT_NAME)
        return None

    def _state(self, part: str, case: str) -> Path:
        return self.path / STATE / part / case

    def _is_ours(self) -> bool:
        with suppress(OSError), (self.path / SUMMARY_NAME).open("rb") as summary:
            if summary.readline().rstrip() == ",".join(COLUMNS).encode():
                return True
        return (self.path / STATE).is_dir()

    def _check_writable(self) -> None:
        places = (self.path / STATE, self.path, *self.path.absolute().parents)
        try:
            with tempfile.TemporaryFile(dir=next(filter(os.path.lexists, places)), buffering=0) as probe:
                probe.write(b"probe")
        except OSError as cause:
            raise CspcaError(f"{self.path} cannot be written ({cause.strerror}): {remedy(cause.errno)}.") from cause


def remedy(code: int | None) -> str:
    """What to do about an output folder that gives this `errno`."""
    if code in (errno.ENOSPC, errno.EDQUOT):
        return "free some space and run the same command again"
    if code in (errno.EACCES, errno.EPERM):
        return 'name a folder that you own; with Docker, make it first and pass --user "$(id -u):$(id -g)"'
    if code == errno.EROFS:
        return 'name a writable folder; with Docker, mount one without :ro, as in -v "$PWD/results":/output'
    return "name another output folder"
