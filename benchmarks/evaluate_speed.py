"""`cspca evaluate` against picai_eval's `evaluate_folder`, each as a cold process, on the same files.

    python benchmarks/evaluate_speed.py picai_labels/

The masks are PI-CAI's first 300. The maps are made up: most lesions, moved a little, and three false positives a case.
It fails unless both give the same AUROC, AP and sensitivity at 1 FP. It needs Linux.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cspca.components import components
from cspca.geometry import Box, Region
from cspca.writers.metaimage import write_regions
from cspca_training.evaluation.maps import read_drawing
from cspca_training.preparation.masks import in_view, mask_files, union
from cspca_training.preparation.picai_labels import EXPERT_LESIONS

PEER = """
import json, picai_eval
metrics = picai_eval.evaluate_folder("maps", "masks", verbose=0)
json.dump([metrics.auroc, metrics.AP, float(metrics.lesion_TPR_at_FPR(1))], open("peer.json", "w"))
"""


def write_cases(labels: Path, work: Path, count: int) -> None:
    generator = np.random.default_rng(0)
    (work / "masks").mkdir()
    for name, path in list(mask_files(labels / EXPERT_LESIONS / "resampled").items())[:count]:
        shutil.copyfile(path, work / "masks" / path.name)
        mask = read_drawing(path)
        grid, lesions = mask.geometry, [part for part in components(mask.region) if generator.random() < 0.8]
        found = [Region(part.box.shifted((0, *generator.integers(8, size=2))), part.mask) for part in lesions]
        step = np.array(grid.spacing[::-1])
        for offset in generator.uniform(-20, 20, (3, 3)):
            box = Box.about(np.array(grid.shape) / 2 + offset / step, tuple((9 // step + 1).astype(int)))
            found.append(Region(box, np.ones(box.shape, dtype=bool)))
        scores = {part: generator.uniform(0.01, 1) for part in components(in_view(union(found), grid))}
        write_regions(work / "maps" / f"{name}_detection_map.mha", scores, grid, dtype=np.float32)


def cpu_seconds(name: str, arguments: list[str], work: Path) -> float:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=work, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    seconds = usage.ru_utime + usage.ru_stime
    print(f"{name}: {seconds:.1f} CPU-s, {time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MB")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--cases", type=int, default=300)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        work = Path(name)
        write_cases(options.labels, work, options.cases)
        ours = cpu_seconds("cspca evaluate", ["-m", "cspca", "evaluate", "maps", "--truth", "masks", "-o", "out"], work)
        peer = cpu_seconds("evaluate_folder", ["-c", PEER], work)
        metrics, expected = (json.loads((work / file).read_text()) for file in ("out/metrics.json", "peer.json"))
    figures = [metrics[name] for name in ("auroc", "ap", "sensitivity_at_1fp")]
    if not np.allclose(figures, expected, rtol=0, atol=1e-6):
        sys.exit(f"The figures differ: {figures} against {expected}")
    print(f"{peer / ours:.1f} times faster in CPU time, with the same figures")


if __name__ == "__main__":
    main()
