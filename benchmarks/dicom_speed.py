"""Reading and choosing among a DICOM study's series, against picai_prep's dcm2mha, in CPU seconds on one thread.

    python benchmarks/dicom_speed.py

It takes the three real studies in $CSPCA_SHARED. Ours reads every file's header, chooses, decodes and checks the scans,
and ends with them in memory. dcm2mha is given the sorted folders and the series' descriptions, and ends with three
`.mha` files. The second ratio leaves out the time that it spends writing those.
"""

import io
import json
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import SimpleITK as sitk

from cspca.quiet import import_quietly
from cspca.readers.discovery import find_cases
from cspca.readers.scans import Scan

STUDIES = Path(os.environ.get("CSPCA_SHARED", Path(__file__).parents[2] / "shared")) / "data/dicom"
REPEATS = 7
peer = import_quietly("picai_prep.dcm2mha")
examples = import_quietly("picai_prep.examples.dcm2mha.sample_archive")


def ours(scratch: Path) -> None:
    if [bool(case.read().exam.hbv) for case in find_cases(STUDIES)] != [True] * 3:
        raise SystemExit("cspca did not read three scans of three studies")


def dcm2mha(scratch: Path) -> None:
    examples.generate_dcm2mha_settings(archive_dir=STUDIES, output_path=scratch / "settings.json")
    settings = json.loads((scratch / "settings.json").read_text())
    settings["mappings"] = {scan: settings["mappings"][scan] for scan in map(str, Scan)}
    settings["options"] = {"num_threads": 1}
    peer.Dicom2MHAConverter(input_dir=STUDIES, output_dir=scratch, dcm2mha_settings=settings).convert()


def theirs(scratch: Path) -> None:
    dcm2mha(scratch)
    if len(list(scratch.rglob("*.mha"))) != 9:
        raise SystemExit("dcm2mha did not write three scans of three studies")


def theirs_unwritten(scratch: Path) -> None:
    with patch.object(peer, "atomic_image_write") as write:
        dcm2mha(scratch)
    if write.call_count != 9:
        raise SystemExit("dcm2mha did not read three scans of three studies")


def cpu_seconds(work: Callable[[Path], None]) -> float:
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        start = time.process_time()
        work(Path(scratch))
        return (time.process_time() - start) / 3


def main() -> None:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    rounds = [[cpu_seconds(work) for work in (ours, theirs, theirs_unwritten)] for _ in range(REPEATS)]
    our_time, their_time, unwritten = map(min, zip(*rounds, strict=True))
    print(f"CPU seconds a study, best of {REPEATS}: cspca {our_time:.3f}")
    print(f"dcm2mha {their_time:.3f}, {their_time / our_time:.1f}x")
    print(f"dcm2mha without writing {unwritten:.3f}, {unwritten / our_time:.1f}x")


if __name__ == "__main__":
    main()
