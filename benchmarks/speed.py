"""Time cspca and its peers in turn, by the wall clock and on all cores, and print the table of docs/performance.md.

    python benchmarks/speed.py [ROW ...]

It needs Linux, the dev extra, an idle machine, and the real exams and the baseline in $CSPCA_SHARED (default:
../shared). `gpu` needs only the train extra and --dataset. It exits 1 if a target is missed or two answers differ.
"""

import argparse
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from comparisons.inputs import Inputs
from comparisons.table import report
from cspca.system.hardware import let_idle_threads_sleep

ROWS = (
    *("cold", "predict", "challenge", "studies", "notebook", "precision"),
    *("prepare", "training", "gpu", "dicom", "evaluate", "startup"),
)
"""Modules of `comparisons`. Each is imported only to be run, so a host needs only the peers that it is asked for."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; default: all")
    parser.add_argument("--dataset", type=Path, help="a prepared data set to train on; default: the real exams")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)!r}: choose from {', '.join(ROWS)}")
    let_idle_threads_sleep()  # as `cspca train` does
    from comparisons.machine import describe_machine

    print(describe_machine(), end="\n\n")
    with TemporaryDirectory() as scratch:
        inputs = Inputs(Path(scratch), options.dataset)
        modules = (import_module(f"comparisons.{row}") for row in options.rows or ROWS)
        passed = report(finding for module in modules for finding in module.compare(inputs))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
