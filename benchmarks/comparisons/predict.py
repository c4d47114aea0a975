"""Each further case of `cspca predict`, with its picture and report, against the U-Net baseline once it is loaded."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from comparisons.inputs import NATIVE_WIDTH, WIDTHS, Inputs
from comparisons.machine import operations, operations_a_second
from comparisons.table import Row
from cspca.detector import Detector
from cspca.readers.discovery.search import find_cases
from cspca.system.hardware import allowed_cores


def compare(inputs: Inputs) -> Iterator[Row]:
    limit = network_seconds(inputs.t2w_scans(NATIVE_WIDTH))
    for width in WIDTHS:
        yield Row(
            work=f"Each further case of `cspca predict`, {width}²",
            ours=inputs.further_case_seconds("predict", width, copies=3, float32=True),
            peer=inputs.baseline_case_seconds(width),
            target=15,
            limit=limit,
        )


def network_seconds(t2w_scans: Sequence[Path]) -> float:
    """What the starter model's arithmetic for one of these exams would take at the rate of a matrix product."""
    detector = Detector.load(device="cpu")
    torch.set_num_threads(1)  # operations are counted in this thread alone
    exams = (case.read().exam for t2w in t2w_scans for case in find_cases(t2w))
    count = operations(lambda: list(map(detector.predict_exam, exams)))
    torch.set_num_threads(allowed_cores())
    return count / len(t2w_scans) / operations_a_second()
