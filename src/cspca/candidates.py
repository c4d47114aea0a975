"""From probabilities on the working grid to scored lesion candidates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cspca.components import components
from cspca.geometry import Box, Region
from cspca.quiet import import_quietly
from cspca.working import SPACING, Tissue

SMALLEST_ARGMAX_VOXELS = 15
SMALLEST_PEAK_VOXELS = 11
MOST_PEAKS = 5
MOST_SUMMITS = 20
"""How many summits are tried, which bounds the time on a noisy map."""
LOWEST_PEAK = 0.02
LOWEST_FURTHER_PEAK = 0.2
"""The highest peak ranks the exam however faint it is. Others are worth a reader's time only from here."""
OUTLINE_FACTOR = 2.5
"""A peak's outline is where the probability falls to the peak over this."""
GLAND_REACH_MM = 6.0
"""Lesion probability farther than this from the gland is ignored."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """`disagreement` is the standard deviation of the score over the folds."""

    region: Region
    score: float
    disagreement: float


def argmax_candidates(probabilities: NDArray[np.float32]) -> list[Candidate]:
    """The paper's rule on (members, classes, z, y, x): components where lesion wins, scored by their mean."""
    lesion = probabilities[:, Tissue.LESION]
    candidates = []
    for region in components(Region.of(probabilities.mean(axis=0).argmax(axis=0) == Tissue.LESION)):
        if region.voxels >= SMALLEST_ARGMAX_VOXELS:
            scores = region.box.cut(lesion)[:, region.mask].mean(axis=1)
            candidates.append(Candidate(region=region, score=float(scores.mean()), disagreement=float(scores.std())))
    return candidates


def peak_candidates(probabilities: NDArray[np.float32], gland: Region) -> list[Candidate]:
    """The highest peaks of lesion probability near the gland, from (members, classes, z, y, x)."""
    reach = np.ceil(GLAND_REACH_MM / np.array(SPACING[::-1]))
    box = gland.box.grown(reach).clipped(probabilities.shape[2:])
    near = ndimage.distance_transform_edt(~gland.within(box), sampling=SPACING[::-1]) <= GLAND_REACH_MM
    by_member = box.cut(probabilities[:, Tissue.LESION])
    # The median takes out hot voxels, which would otherwise set the score and outline of the lesion around them.
    lesion = ndimage.median_filter(by_member.mean(axis=0), size=(1, 3, 3)) * near
    candidates = []
    for region in _peak_regions(lesion):
        score = float(region.box.cut(lesion)[region.mask].max())
        peaks = region.box.cut(by_member)[:, region.mask].max(axis=1)
        moved = Region(region.box.shifted(box.start), region.mask)
        candidates.append(Candidate(region=moved, score=score, disagreement=float(peaks.std())))
    return candidates


def _peak_regions(lesion: NDArray[np.float32]) -> list[Region]:
    """The blob around each of the highest summits, unless it is tiny or is the shoulder of a higher one.

    This is report_guided_annotation's dynamic rule, led by summits: left to lead itself, it peels shells off every
    blob, and takes seconds on a plateau.
    """
    tight = Box.around(lesion >= LOWEST_PEAK / OUTLINE_FACTOR)
    if not all(tight.shape):
        return []
    heights = tight.cut(lesion)
    summits = np.where(heights == ndimage.maximum_filter(heights, size=3), heights, 0)
    extract = import_quietly("report_guided_annotation").extract_lesion_candidates
    regions: list[Region] = []
    for _ in range(MOST_SUMMITS):
        summit = np.unravel_index(summits.argmax(), summits.shape)
        peak = float(summits[summit])
        if peak < (LOWEST_FURTHER_PEAK if regions else LOWEST_PEAK) or len(regions) == MOST_PEAKS:
            break
        _, _, numbered = extract(
            heights, threshold=peak / OUTLINE_FACTOR, min_voxels_detection=SMALLEST_PEAK_VOXELS - 1
        )
        summits[summit] = 0
        if numbered[summit]:
            blob = numbered == numbered[summit]
            summits[blob] = 0
            if heights[blob].max() == peak:
                regions.append(Region.of(blob, tight.start))
    return regions
