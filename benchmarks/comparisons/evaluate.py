"""`cspca evaluate` against picai_eval's `evaluate_folder`, each as a cold process, on the same files.

The masks are PI-CAI's first 300. The maps are made up: most lesions, moved a little, and three false positives a case.
"""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from comparisons.inputs import LABELS, Inputs
from comparisons.table import Note, Row
from comparisons.timing import CSPCA, run
from comparisons.unpacking import unpacking_seconds
from cspca.imaging.components import components
from cspca.imaging.geometry import Box, Region, union
from cspca.imaging.resampling import to_image
from cspca.writers.maps import write_volume
from cspca_training.labels.grids import in_view
from cspca_training.labels.masks import mask_files, read_mask
from cspca_training.labels.picai_labels import EXPERT_LESIONS

CASES = 300
PEER = """
import json, picai_eval
metrics = picai_eval.evaluate_folder("maps", "masks", verbose=0)
json.dump([metrics.auroc, metrics.AP, float(metrics.lesion_TPR_at_FPR(1))], open("peer.json", "w"))
"""


def compare(inputs: Inputs) -> Iterator[Row | Note]:
    work = inputs.new_folder()
    _write_cases(work)
    limit = unpacking_seconds(work.glob("*/*"))
    ours = run(CSPCA, "evaluate", "maps", "--truth", "masks", "-o", "out", folder=work)
    peer = run("-c", PEER, folder=work)
    yield Row(work=f"`cspca evaluate`, {CASES} cases", ours=ours.seconds, peer=peer.seconds, target=2, limit=limit)
    metrics, expected = (json.loads((work / file).read_text()) for file in ("out/metrics.json", "peer.json"))
    gap = np.abs(np.subtract([metrics[name] for name in ("auroc", "ap", "sensitivity_at_1fp")], expected)).max()
    yield Note(f"AUROC, AP and sensitivity at 1 FP differ from picai_eval's by at most {gap:.1g}.", bool(gap < 1e-6))


def _write_cases(work: Path) -> None:
    generator = np.random.default_rng(0)
    (work / "masks").mkdir()
    for name, path in list(mask_files(LABELS / EXPERT_LESIONS / "resampled").items())[:CASES]:
        shutil.copyfile(path, work / "masks" / path.name)
        mask = read_mask(path)
        grid, lesions = mask.geometry, [part for part in components(mask.region) if generator.random() < 0.8]
        found = [Region(part.box.shifted((0, *generator.integers(8, size=2))), part.mask) for part in lesions]
        step = np.array(grid.spacing[::-1])
        for offset in generator.uniform(-20, 20, (3, 3)):
            box = Box.about(np.array(grid.shape) / 2 + offset / step, tuple((9 // step + 1).astype(int)))
            found.append(Region(box, np.ones(box.shape, dtype=bool)))
        scores = np.zeros(grid.shape, dtype=np.float32)
        for part in components(in_view(union(found), grid)):
            scores[part.box.slices][part.mask] = generator.uniform(0.01, 1)
        write_volume(to_image(scores, grid), work / "maps" / f"{name}_detection_map.mha")
