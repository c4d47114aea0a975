"""Each further case of `cspca predict`, with its picture and report, against the U-Net baseline once it is loaded."""

import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from comparisons.inputs import NATIVE_WIDTH, WIDTHS, Inputs
from comparisons.machine import operations, operations_a_second
from comparisons.table import Row
from comparisons.timing import run
from cspca.detector import Detector
from cspca.readers.discovery.search import find_cases


def compare(inputs: Inputs) -> Iterator[Row]:
    limit = network_seconds(inputs.t2w_scans(NATIVE_WIDTH))
    for width in WIDTHS:
        peer = inputs.wide_baseline_runs.get(width) or run(*inputs.baseline, *inputs.t2w_scans(width)[:4])
        each = [float(line.split()[1]) for line in peer.lines if "_t2w.mha " in line]  # from "NAME SECONDS s"
        yield Row(
            work=f"Each further case of `cspca predict`, {width}²",
            ours=inputs.further_case_seconds("predict", width, copies=4),
            peer=statistics.mean(each[-3:]),
            float32=inputs.further_case_seconds("predict", width, copies=2, float32=True),
            target=6,
            aim=20,
            limit=limit,
        )


def network_seconds(t2w_scans: Sequence[Path]) -> float:
    """What the starter model's arithmetic for one of these exams would take at the rate of a matrix product."""
    detector = Detector.load(device="cpu")
    exams = (case.read().exam for t2w in t2w_scans for case in find_cases(t2w))
    return operations(lambda: list(map(detector.predict_exam, exams))) / len(t2w_scans) / operations_a_second()
