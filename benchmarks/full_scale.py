"""A simulated stand-in for the whole PI-CAI download, through prepare, a short train, predict and evaluate.

    python benchmarks/full_scale.py WORK --labels picai_labels/

It passes if no stage refuses or drops a case, if the process tree stays under 8 GB, and if each stage's time per case
in the large cohort is within 1.3 times that in the small one. CPU time is judged, since other work on the machine
stretches wall time. It needs Linux, and 60 GB in WORK for 1500 exams. Run it again to go on after the last finished
stage. Each stage's output goes to WORK/<exams>/<stage>.log, and the figures to WORK/result.json.
"""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from cspca.system.storage import write_json

MOST_GB, MOST_GROWTH = 8.0, 1.3
JUDGED = ("prepare", "train", "predict", "evaluate")


class Measurement(msgspec.Struct):
    exams: int
    stage: str
    wall_s: float
    cpu_s: float
    peak_gb: float


def commands(folder: Path, exams: int, labels: Path, steps: int) -> dict[str, list[object]]:
    """Each stage's arguments. A stage writes to the folder of its own name."""
    cohort = folder / "simulate"
    return {
        "simulate": ["--labels", labels, "--count", exams],
        "prepare": [cohort],
        "train": [folder / "prepare", "--init", "starter", "--fold", 0, "--steps", steps],
        "predict": [cohort / "images", "--model", folder / "train/model"],
        "evaluate": [folder / "predict", "--truth", cohort / "picai_labels"],
    }


def tree_bytes(pid: int) -> int:
    """The resident memory of a process and its descendants. Mapped files count, and shared pages count in each."""
    with suppress(OSError):
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return own + sum(tree_bytes(int(child)) for children in lists for child in children.read_text().split())
    return 0


def run(stage: str, arguments: list[object], folder: Path, exams: int) -> Measurement:
    if stage in JUDGED:  # a resumed stage would look faster than it is
        shutil.rmtree(folder / stage, ignore_errors=True)
    command = [sys.executable, "-m", "cspca", stage, *map(str, arguments), "-o", str(folder / stage)]
    start, before, peak = time.monotonic(), os.times(), 0
    with (folder / f"{stage}.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        while process.poll() is None:
            peak = max(peak, tree_bytes(process.pid))
            time.sleep(0.1)
    if process.returncode:
        sys.exit(f"FAIL: {stage} ended with status {process.returncode}; see {log.name}")
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    if (handled := cases_handled(stage, folder / stage)) not in (None, exams):
        sys.exit(f"FAIL: {stage} handled {handled} of {exams} exams; see {log.name}")
    return Measurement(exams, stage, time.monotonic() - start, cpu, peak / 1e9)


def cases_handled(stage: str, output: Path) -> int | None:
    if stage == "prepare":
        return len(json.loads((output / "dataset.json").read_text())["cases"])
    if stage == "predict":
        with (output / "summary.csv").open() as file:
            return sum(row["status"] == "done" for row in csv.DictReader(file))
    if stage == "evaluate":
        return json.loads((output / "metrics.json").read_text())["counts"]["cases"]
    return None


def verdicts(measurements: list[Measurement], small: int, large: int) -> dict[str, bool]:
    found = {(row.exams, row.stage): row for row in measurements}
    checks = {}
    for stage in JUDGED:
        few, many = found[small, stage], found[large, stage]
        cpu, wall = many.cpu_s / few.cpu_s * small / large, many.wall_s / few.wall_s * small / large
        peak = max(few.peak_gb, many.peak_gb)
        checks[f"{stage}: time per case {cpu:.2f}x in CPU time ({wall:.2f}x in wall time)"] = cpu <= MOST_GROWTH
        checks[f"{stage}: peak memory {peak:.2f} GB"] = peak < MOST_GB
    return checks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--labels", type=Path, required=True, help="a picai_labels checkout")
    parser.add_argument("--exams", type=int, nargs=2, default=[150, 1500], metavar=("SMALL", "LARGE"))
    parser.add_argument("--steps", type=int, default=50)
    options = parser.parse_args()

    result = options.work / "result.json"
    measurements = msgspec.json.decode(result.read_bytes(), type=list[Measurement]) if result.exists() else []
    print("Simulated exams.\n exams  stage      wall s    CPU s  CPU s a case  peak GB", flush=True)
    for exams in options.exams:
        folder = options.work / str(exams)
        folder.mkdir(parents=True, exist_ok=True)
        for stage, arguments in commands(folder, exams, options.labels, options.steps).items():
            row = next((row for row in measurements if (row.exams, row.stage) == (exams, stage)), None)
            if row is None:
                measurements.append(row := run(stage, arguments, folder, exams))
                write_json(result, measurements)
            figures = f"{row.wall_s:8.0f} {row.cpu_s:8.0f} {row.cpu_s / exams:13.3f} {row.peak_gb:8.2f}"
            print(f"{exams:6}  {stage:8} {figures}", flush=True)
    checks = verdicts(measurements, *options.exams)
    for line, passed in checks.items():
        print("pass" if passed else "FAIL", line)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
