"""One Grand Challenge case, from the start of the process to its end, against the official U-Net baseline."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from comparisons.inputs import REPOSITORY, WIDTHS, Inputs
from comparisons.predict import network_seconds
from comparisons.table import Row
from comparisons.timing import typical_run
from cspca.readers.grand_challenge import SOCKETS

BARE_IMPORT = "import gc, os; gc.disable(); import torch, SimpleITK; os._exit(0)"


def compare(inputs: Inputs) -> Iterator[Row]:
    bare, memory_rows = typical_run("-c", BARE_IMPORT, repeats=5), []
    for width in WIDTHS:
        t2w = inputs.t2w_scans(width)[0]
        job = REPOSITORY / "process.py", "--input", _job(t2w, inputs.new_folder()), "--output", inputs.new_folder()
        ours = typical_run(*job, repeats=5, float32=True)
        if "Device: cpu, float32" not in ours.lines:
            raise SystemExit("process.py could not be made to compute in float32")
        peer = inputs.wide_baseline_runs.get(width) or typical_run(*inputs.baseline, t2w, repeats=3)
        yield Row(
            work=f"Cold `process.py`, {width}²",
            ours=ours.seconds,
            peer=peer.seconds,
            target=7,
            limit=bare.seconds + network_seconds([t2w]),
        )
        memory_rows.append(
            Row(
                work=f"Its peak memory, {width}²",
                ours=ours.peak_mb,
                peer=peer.peak_mb,
                target=2,
                limit=bare.peak_mb,
                unit="MB",
            )
        )
    yield from memory_rows


def _job(t2w: Path, folder: Path) -> Path:
    for scan, socket in SOCKETS.items():
        (folder / socket).mkdir(parents=True)
        shutil.copy(t2w.with_name(t2w.name.replace("t2w", scan)), folder / socket)
    return folder
