"""Each further case of `cspca prepare`, against picai_prep's `Sample.preprocess` to the same two grids.

Ours is the whole command: it also reads, aligns, checks and writes, at two spacings, and has gland and zone masks to
place. The peer only resamples three scans and a lesion mask, from memory to memory.
"""

import statistics
from collections.abc import Iterator

import SimpleITK as sitk

from comparisons.inputs import WIDTHS, Inputs
from comparisons.table import Row
from comparisons.timing import seconds
from comparisons.unpacking import unpacking_seconds
from cspca.imaging.geometry import Geometry
from cspca.imaging.working import FINE_SPACING, SPACING, working_grid
from cspca.system.quiet import import_quietly
from cspca_training.preparation.inputs import CaseInput, find_inputs

peer = import_quietly("picai_prep.preprocessing")


def compare(inputs: Inputs) -> Iterator[Row]:
    for width in WIDTHS:
        cases = find_inputs(inputs.download(width) / "images")
        files = (path for case in cases for path in (*case.source.paths.values(), *case.labels.files))
        yield Row(
            work=f"Each further case of `cspca prepare`, {width}²",
            ours=inputs.further_case_seconds("prepare", width, copies=4),
            peer=statistics.mean(
                _preprocess_seconds(case, SPACING) + _preprocess_seconds(case, FINE_SPACING) for case in cases[:3]
            ),
            target=3,
            limit=unpacking_seconds(files) / len(cases),
        )


def _preprocess_seconds(case: CaseInput, spacing: tuple[float, ...]) -> float:
    *scans, lesions = (sitk.ReadImage(path) for path in (*case.source.paths.values(), case.labels.lesion_mask))
    grid = working_grid(Geometry.of(scans[0]), spacing)
    settings = peer.PreprocessingSettings(matrix_size=list(grid.shape), spacing=spacing[::-1])
    return seconds(lambda: peer.Sample(scans=scans, lbl=lesions, settings=settings).preprocess(), repeats=1)
