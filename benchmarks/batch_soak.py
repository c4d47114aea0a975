"""Check that a batch that is killed and runs out of disk ends as an undisturbed one does, in bounded memory.

    sudo .venv/bin/python benchmarks/batch_soak.py [--cases 500] [--model DIR]

The exams are small simulated ones, each different, and one in twenty is broken. It needs Linux, and root to mount the
tmpfs that fills up. It exits 1 if a check fails.
"""

import argparse
import hashlib
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from cspca.phantom import phantom

BROKEN_ONE_IN = 20
KILLED_AT = (0.15, 0.35, 0.55)
"""The shares of the batch that are done when it is killed."""
MEMORY_LIMIT_MB, MEMORY_TOLERANCE = 2000, 0.1
MB_A_CASE = 3


@dataclass(frozen=True)
class Run:
    status: int
    errors: str
    peak_mb: float
    """The sum of the peak resident sizes of all its processes, which counts shared libraries in each."""


def make_exams(folder: Path, count: int) -> None:
    folder.mkdir()
    exam = phantom().exam
    t2w = exam.t2w[64:192, 64:192, 4:16]
    for number in range(count):
        scans = {"t2w": sitk.AdditiveGaussianNoise(t2w, 10, seed=number + 1), "adc": exam.adc[16:64, 20:72, 4:16]}
        paths = {scan: folder / f"case{number:04}_{scan}.mha" for scan in scans}
        for scan, image in scans.items():
            sitk.WriteImage(image, paths[scan])
        if number % BROKEN_ONE_IN == BROKEN_ONE_IN // 2:
            break_exam(paths["t2w"], paths["adc"], way=number // BROKEN_ONE_IN % 5)


def break_exam(t2w: Path, adc: Path, *, way: int) -> None:
    t2w_content, adc_content = t2w.read_bytes(), adc.read_bytes()
    match way:
        case 0:
            t2w.write_bytes(t2w_content[: len(t2w_content) // 2])
        case 1:
            adc.unlink()
        case 2:
            t2w.write_bytes(adc_content)
            adc.write_bytes(t2w_content)
        case 3:
            adc.write_bytes(b"")
        case _:
            t2w.write_bytes(random.Random(0).randbytes(5000))


def predict(exams: Path, out: Path, options: list[str], *, kill_at: int | None = None) -> Run:
    """Run the command. With `kill_at`, SIGKILL its main process a moment after that many cases are done."""
    command = [sys.executable, "-m", "cspca", "predict", str(exams), "-o", str(out), *options]
    peak = 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak = max(peak, tree_peak_mb(process.pid))
            if kill_at is not None and len(list(out.glob("*/result.json"))) >= kill_at:
                time.sleep(random.random())
                process.kill()
            time.sleep(0.5)
        errors = process.communicate(timeout=60)[1]  # returns only when no process is left that holds the pipe
    return Run(process.returncode, errors, peak)


def tree_peak_mb(pid: int) -> float:
    with suppress(OSError, IndexError):  # it has just ended
        own = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return own + sum(tree_peak_mb(int(child)) for child in children)
    return 0.0


@contextmanager
def small_disk(folder: Path, megabytes: int) -> Iterator[Path]:
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


def resize(disk: Path, size: int) -> None:
    subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)


def contents(out: Path) -> dict[Path, str]:
    """A checksum of every file, hidden ones too, so that any leftover shows."""
    files = (file for file in out.rglob("*") if file.is_file())
    return {file.relative_to(out): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def visible_cases_are_whole(out: Path, expected: dict[Path, str]) -> bool:
    folders = {folder.name for folder in out.glob("case*")}
    found, wanted = (
        {p: sha for p, sha in files.items() if p.parts[0] in folders} for files in (contents(out), expected)
    )
    return found == wanted


def checks(scratch: Path, cases: int, options: list[str]) -> Iterator[tuple[str, bool]]:
    """Each finding, and whether it is as it should be."""
    exams, few = scratch / "exams", scratch / "few"
    make_exams(exams, cases)
    make_exams(few, cases // 10)
    short, calm = predict(few, scratch / "short", options), predict(exams, scratch / "calm", options)
    expected = contents(scratch / "calm")
    done, sound = sum(path.name == "result.json" for path in expected), cases - cases // BROKEN_ONE_IN
    yield f"undisturbed: {done} of {cases} cases done, exit status {calm.status}", (done, calm.status) == (sound, 1)
    is_flat = abs(calm.peak_mb / short.peak_mb - 1) < MEMORY_TOLERANCE
    yield (
        f"peak memory: {short.peak_mb:.0f} MB at {cases // 10} cases, {calm.peak_mb:.0f} MB at {cases}",
        is_flat and calm.peak_mb < MEMORY_LIMIT_MB,
    )
    with small_disk(scratch / "disk", MB_A_CASE * cases) as disk:
        yield from disturbed_checks(exams, disk, options, cases=cases, expected=expected)


def disturbed_checks(
    exams: Path, disk: Path, options: list[str], *, cases: int, expected: dict[Path, str]
) -> Iterator[tuple[str, bool]]:
    out = disk / "out"
    for share in KILLED_AT:
        killed = predict(exams, out, options, kill_at=round(share * cases))
        yield (
            f"SIGKILL at {share:.0%}: only whole cases",
            killed.status == -9 and visible_cases_are_whole(out, expected),
        )
    usage = shutil.disk_usage(disk)
    resize(disk, usage.used + usage.total // 50)
    full = predict(exams, out, options)
    is_clean = full.status == 1 and "No space left" in full.errors and len(full.errors.splitlines()) == 1
    yield f"full disk: {full.errors.strip()}", is_clean and visible_cases_are_whole(out, expected)
    resize(disk, usage.total)
    last = predict(exams, out, options)
    differing = sorted({str(path) for path, _ in contents(out).items() ^ expected.items()})
    yield (
        f"resumed: exit status {last.status}, and {len(differing)} of {len(expected)} files differ {differing[:5]}",
        last.status == 1 and not differing,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=500, help="a multiple of 20")
    parser.add_argument("--model", help="a model folder; default: the starter model")
    arguments = parser.parse_args()
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--model", arguments.model] if arguments.model else []
        for finding, holds in checks(Path(scratch), arguments.cases, options):
            print("ok    " if holds else "FAILED", finding, flush=True)
            failures += not holds
    print(f"{sum(os.times()[:4]) / 60:.1f} CPU minutes")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
