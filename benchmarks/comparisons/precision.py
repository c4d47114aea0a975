"""Whether the default precision gives the same answers as float32 on the CPU, on every real exam."""

from collections.abc import Iterator

from comparisons.inputs import EXAMS, Inputs
from comparisons.table import Note
from cspca.challenge.submission import Submission
from cspca.detector import Detector
from cspca.readers.discovery.search import find_cases


def compare(inputs: Inputs) -> Iterator[Note]:
    usual, exact = Detector.load(), Detector.load(device="cpu", full_precision=True)
    cases, gaps, faults = find_cases(EXAMS), [], []
    for case in cases:
        exam = case.read().exam
        found, expected = (Submission.of(detector.predict_exam(exam)) for detector in (usual, exact))
        gaps.append(abs(found.likelihood - expected.likelihood))
        if differences := found.differences(expected):
            faults.append(Note(f"{case.name}: {'; '.join(differences)}.", passed=False))
    precision = str(usual.precision).removeprefix("torch.")
    yield Note(
        f"The default precision, {precision}, gives the same answer as float32 on {len(cases) - len(faults)} of "
        f"{len(cases)} real exams. Likelihoods differ by at most {max(gaps):.4f}."
    )
    yield from faults
