"""Reading and choosing among a DICOM study's series, against picai_prep's dcm2mha, on three real studies.

Ours reads every file's header, chooses, decodes and checks the scans, and ends with them in memory. dcm2mha is given
the sorted folders and the series' descriptions, and ends with three `.mha` files.
"""

import io
import json
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from comparisons.inputs import STUDIES, Inputs
from comparisons.table import Note, Row
from comparisons.timing import seconds
from cspca.imaging.scans import Scan
from cspca.readers.discovery.search import find_cases
from cspca.system.quiet import import_quietly

COUNT, REPEATS = 3, 7
peer = import_quietly("picai_prep.dcm2mha")
examples = import_quietly("picai_prep.examples.dcm2mha.sample_archive")


def compare(inputs: Inputs) -> Iterator[Row | Note]:
    files = [path for path in STUDIES.rglob("*") if path.is_file()]
    ours, theirs, unwritten, reading = (
        seconds(work, repeats=REPEATS) / COUNT
        for work in (
            _read,
            lambda: _convert(inputs.new_folder()),
            lambda: _convert_without_writing(inputs.new_folder()),
            lambda: sum(len(file.read_bytes()) for file in files),
        )
    )
    yield Row(work="Reading a DICOM study", ours=ours, peer=theirs, target=2, limit=reading)
    yield Note(f"With dcm2mha's writing left out, the ratio for a DICOM study is {unwritten / ours:.1f}x.")


def _read() -> None:
    if [bool(case.read().exam.hbv) for case in find_cases(STUDIES)] != [True] * COUNT:
        raise SystemExit("cspca did not read three scans of each study")


def _convert(scratch: Path) -> None:
    _dcm2mha(scratch)
    if len(list(scratch.rglob("*.mha"))) != len(Scan) * COUNT:
        raise SystemExit("dcm2mha did not write three scans of each study")


def _convert_without_writing(scratch: Path) -> None:
    with patch.object(peer, "atomic_image_write") as write:
        _dcm2mha(scratch)
    if write.call_count != len(Scan) * COUNT:
        raise SystemExit("dcm2mha did not read three scans of each study")


def _dcm2mha(scratch: Path) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        examples.generate_dcm2mha_settings(archive_dir=STUDIES, output_path=scratch / "settings.json")
        settings = json.loads((scratch / "settings.json").read_text())
        settings["mappings"] = {scan: settings["mappings"][scan] for scan in map(str, Scan)}
        peer.Dicom2MHAConverter(input_dir=STUDIES, output_dir=scratch, dcm2mha_settings=settings).convert()
