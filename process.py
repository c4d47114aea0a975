#!/usr/bin/env python3
"""Detect csPCa in one Grand Challenge case.

The platform flags a job that writes to stderr, and shows the last line there if the job fails. So progress goes to
stdout, and stderr gets only doubts about the result and the reason for a failure.
"""

import argparse
import gc
import os
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn

from cspca.challenge.layout import DETECTION_MAP, INPUT, LIKELIHOOD, OUTPUT, model_in_use
from cspca.challenge.submission import challenge_likelihood
from cspca.errors import CspcaError
from cspca.imaging.exam import Exam
from cspca.imaging.working import WorkingExam
from cspca.model.manifest import model_folder, read_manifest
from cspca.pipeline.alignment import aligned
from cspca.pipeline.grid import to_working_grid
from cspca.prediction import Prediction
from cspca.readers.grand_challenge import read_grand_challenge
from cspca.readers.scans import LEFT_OUT
from cspca.system.hardware import let_idle_threads_sleep
from cspca.system.storage import write_json
from cspca.writers.maps import write_volume


def process(case: Path, output: Path, model: Path) -> None:
    with ThreadPoolExecutor(1) as reader:  # the scans are made ready while torch is imported, which is half of a run
        reading = reader.submit(read, case, read_manifest(model_folder(model)).spacing)
        from cspca.detector import Detector

        detector = Detector.load(model)
    print(f"Model: {detector.identity}, from {model}")
    print(f"Device: {detector.device}, {str(detector.precision).removeprefix('torch.')}")
    exam, working = reading.result()
    prediction = detector.predict_working(working, clinical=exam.clinical, exam=exam)
    for note in prediction.notes:
        print(f"Note: {note}")
    left_out = [note for note in prediction.notes if note.startswith(LEFT_OUT)]
    for warning in (*left_out, *prediction.flags):
        print(f"warning: {warning}", file=sys.stderr)
    write_outputs(prediction, output)
    print(f"Lesion candidates: {len(prediction.lesions)}")
    kind = "undetermined, so the prevalence in PI-CAI" if prediction.likelihood is None else prediction.likelihood_kind
    print(f"Likelihood: {challenge_likelihood(prediction):.4f} ({kind})")


def read(case: Path, spacing: tuple[float, ...]) -> tuple[Exam, WorkingExam]:
    """The job's exam with its scans lined up, and the same on the model's working grid."""
    exam = aligned(read_grand_challenge(case))
    return exam, to_working_grid(exam, spacing)


def write_outputs(prediction: Prediction, output: Path) -> None:
    """Write both files, or neither."""
    write_volume(prediction.detection_map(), output / DETECTION_MAP)
    try:
        write_json(output / LIKELIHOOD, challenge_likelihood(prediction))
    except BaseException:
        (output / DETECTION_MAP).unlink()
        raise


def main(arguments: list[str]) -> int:
    """Run one case, and return the exit status."""
    parser = argparse.ArgumentParser(
        prog="process.py",
        description="Detect csPCa in one Grand Challenge case.",
        epilog="Example: python process.py --input case/ --output result/",
    )
    parser.add_argument("--input", type=Path, default=INPUT, help="the case's folder (default: %(default)s)")
    parser.add_argument("--output", type=Path, default=OUTPUT, help="where to write (default: %(default)s)")
    parser.add_argument(
        "--model", type=Path, help="a model folder, or starter (default: /opt/ml/model, else the built-in model)"
    )
    options = parser.parse_args(arguments)
    try:
        process(options.input, options.output, options.model or model_in_use())
    except CspcaError as error:
        reason = str(error)
    except OSError as error:
        reason = f"{error}: check that the input can be read and that {options.output} can be written."
    except Exception as error:
        traceback.print_exc()
        reason = f"cspca failed with {type(error).__name__}: {error}"
    else:
        return 0
    print("error:", *reason.split(), file=sys.stderr)
    return 1


def run_once() -> NoReturn:
    """Be the whole process. Collecting garbage among torch's modules, and unloading them, would add half a second."""
    gc.disable()
    let_idle_threads_sleep()
    status = main(sys.argv[1:])
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    run_once()
