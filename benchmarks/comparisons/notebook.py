"""`Detector.predict` in a loop, in a program that imported torch first, against a further case of `cspca predict`."""

from collections.abc import Iterator

from comparisons.inputs import NATIVE_WIDTH, Inputs
from comparisons.table import Row
from comparisons.timing import run

LOOP = """
import sys, time, torch
from cspca import Detector
detector = Detector.load(device="cpu", full_precision=True)
exams = [{scan: t2w.replace("_t2w", f"_{scan}") for scan in ("t2w", "adc", "hbv")} for t2w in sys.argv[1:]]
detector.predict(**exams[0])
start = time.perf_counter()
for exam in exams:
    detector.predict(**exam)
print((time.perf_counter() - start) / len(exams))
"""


def compare(inputs: Inputs) -> Iterator[Row]:
    ours = float(run("-c", LOOP, *inputs.t2w_scans(NATIVE_WIDTH)).lines[-1])
    batch = inputs.further_case_seconds("predict", NATIVE_WIDTH, copies=3, float32=True)
    yield Row(work="`Detector.predict` in a loop, over a further case", ours=ours / batch, target=1.2, unit="times")
