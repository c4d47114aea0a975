"""Whether a batch may use an output folder. These checks come before any work, and leave no trace."""

import errno
import os
import tempfile
from collections.abc import Collection
from pathlib import Path

from cspca.batch.output import OVERVIEW_FILES, STATE, OutputFolder, stored_result
from cspca.errors import CspcaError
from cspca.readers.cases import CaseSource

RESERVED_NAMES = (*OVERVIEW_FILES, "marks")
"""What no case's folder may be called. `cspca review` keeps its marks in the last."""


def check_output(output: Path, source: Path) -> None:
    """Refuse a folder that cannot be written, or where writing would harm other files."""
    _check_writable(output)
    if not output.exists():
        return
    if source.exists() and output.samefile(source):
        raise CspcaError(f"{output} is the input, which is never written to: name another output folder.")
    if _is_from_predict(output):
        return
    for name in OVERVIEW_FILES:
        if (output / name).exists():
            raise CspcaError(f"{output / name} is not from cspca predict, and would be replaced: name another folder.")
    if lies_in(output, source) and any(not file.name.startswith(".") for file in output.iterdir()):
        raise CspcaError(f"{output} is a part of the input that holds other files: name a new output folder.")


def check_case_folders(output: Path, cases: Collection[CaseSource]) -> None:
    """Refuse to give a case a folder that holds scans, as `cspca predict exam -o .` would."""
    folders = {output.resolve() / case.name for case in cases}
    if any(folders.intersection(path.resolve().parents) for case in cases for path in case.paths.values()):
        raise CspcaError(f"A case's folder in {output} would be the input: name another output folder.")


def with_name_checked(case: CaseSource) -> CaseSource:
    """The case, refused if the output folder needs its name for something else."""
    if case.name.casefold() in RESERVED_NAMES:
        return case.refused(f"The output folder needs the name {case.name} for its own use: rename the case.")
    return case


def lies_in(folder: Path, source: Path) -> bool:
    return folder.resolve().is_relative_to(source.resolve())


def remedy(code: int | None) -> str:
    """What to do about an output folder that gives this `errno`."""
    if code in (errno.ENOSPC, errno.EDQUOT):
        return "free some space and run the same command again"
    if code in (errno.EACCES, errno.EPERM):
        return 'name a folder that you own; with Docker, make it first and pass --user "$(id -u):$(id -g)"'
    if code == errno.EROFS:
        return 'name a writable folder; with Docker, mount one without :ro, as in -v "$PWD/results":/output'
    return "name another output folder"


def _check_writable(output: Path) -> None:
    nearest = next(place for place in (output / STATE, output, *output.absolute().parents) if os.path.lexists(place))
    try:
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(b"probe")
    except OSError as cause:
        raise CspcaError(f"{output} cannot be written ({cause.strerror}): {remedy(cause.errno)}.") from cause


def _is_from_predict(output: Path) -> bool:
    """A training run's `oof` folder looks the same, but only a batch gives its results fingerprints."""
    results = (stored_result(output / case) for case in OutputFolder(output).cases())
    return (output / STATE).is_dir() or any(result and result.fingerprint for result in results)
