"""From candidates on the working grid to lesions on the T2's grid."""

from collections.abc import Iterable

import numpy as np

from cspca.candidates import Candidate
from cspca.components import largest_component, with_neighbours
from cspca.geometry import Region
from cspca.prediction import Lesion, Side
from cspca.resampling import resample_region
from cspca.views import grid_centre
from cspca.working import SPACING, Channel, WorkingExam

MIDLINE_MM = 3.0
"""A lesion whose centre is this near the middle of the gland is on neither side."""


def native_lesions(candidates: Iterable[Candidate], gland: Region, exam: WorkingExam) -> tuple[Lesion, ...]:
    """Lesions by falling score. Resampling can make two touch, which PI-CAI forbids, so the lower one gives way."""
    lesions: list[Lesion] = []
    taken: list[Region] = []
    middle = gland.centroid if gland.voxels else grid_centre(exam)
    for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
        region = resample_region(candidate.region, exam.grid, exam.native)
        free = region.mask.copy()
        for other in taken:
            free &= ~other.within(region.box)
        region = largest_component(Region.of(free, region.box.start))
        if not region.voxels:
            continue
        taken.append(with_neighbours(region))
        adc = candidate.region.box.cut(exam.channels[Channel.ADC])[candidate.region.mask]
        measured = adc[adc > 0]  # scanners blank the ADC where there is too little signal
        lesions.append(
            Lesion(
                score=candidate.score,
                disagreement=candidate.disagreement,
                mean_adc=float(measured.mean(dtype=np.float64)) if measured.size else 0.0,
                side=_side((candidate.region.centroid - middle)[2] * SPACING[0]),
                region=region,
                geometry=exam.native,
            )
        )
    return tuple(lesions)


def _side(leftward_mm: float) -> Side:
    if abs(leftward_mm) <= MIDLINE_MM:
        return Side.MIDLINE
    return Side.LEFT if leftward_mm > 0 else Side.RIGHT
