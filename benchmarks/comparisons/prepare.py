"""Each further case of `cspca prepare`, against picai_prep's `Sample.preprocess` to the same grid.

Ours is the whole command: it also reads, checks and writes, and has gland and zone masks to place. The peer only
resamples three scans and a lesion mask, from memory to memory.
"""

import statistics
from collections.abc import Iterator

import SimpleITK as sitk

from comparisons.inputs import WIDTHS, Inputs
from comparisons.table import Row
from comparisons.timing import seconds
from comparisons.unpacking import unpacking_seconds
from cspca.imaging.geometry import Geometry
from cspca.imaging.working import SPACING, working_grid
from cspca.system.quiet import import_quietly
from cspca_training.preparation.sources import Entry, find_entries

peer = import_quietly("picai_prep.preprocessing")


def compare(inputs: Inputs) -> Iterator[Row]:
    for width in WIDTHS:
        entries = find_entries(inputs.download(width) / "images")
        files = (path for entry in entries for path in (*entry.source.paths.values(), *entry.labels.files))
        yield Row(
            work=f"Each further case of `cspca prepare`, {width}²",
            ours=inputs.further_case_seconds("prepare", width, copies=8),
            peer=statistics.mean(map(_preprocess_seconds, entries)),
            target=3,
            aim=10,
            limit=unpacking_seconds(files) / len(entries),
        )


def _preprocess_seconds(entry: Entry) -> float:
    *scans, lesions = (sitk.ReadImage(path) for path in (*entry.source.paths.values(), entry.labels.lesion_mask))
    grid = working_grid(Geometry.of(scans[0]))
    settings = peer.PreprocessingSettings(matrix_size=list(grid.shape), spacing=SPACING[::-1])
    return seconds(lambda: peer.Sample(scans=scans, lbl=lesions, settings=settings).preprocess(), repeats=1)
