"""From probabilities on the working grid to scored lesion candidates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cspca.imaging.components import TOUCHING, components
from cspca.imaging.geometry import Box, Mask, Region
from cspca.imaging.working import SPACING, Tissue
from cspca.model.extraction import CandidateLimits

MOST_MAXIMA = 20
"""How many local maxima are tried, which bounds the time on a noisy map."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """`disagreement` is the standard deviation of the score over the folds."""

    region: Region
    score: float
    disagreement: float


def argmax_candidates(
    probabilities: NDArray[np.float32], limits: CandidateLimits, *, spacing: tuple[float, ...] = SPACING
) -> list[Candidate]:
    """The paper's rule on (members, classes, z, y, x): components where lesion wins, scored by their mean."""
    lesion = probabilities[:, Tissue.LESION]
    candidates = []
    for region in components(Region.of(probabilities.mean(axis=0).argmax(axis=0) == Tissue.LESION)):
        if region.voxels * np.prod(spacing) >= limits.smallest_component_mm3:
            scores = region.box.cut(lesion)[:, region.mask].mean(axis=1)
            candidates.append(Candidate(region=region, score=float(scores.mean()), disagreement=float(scores.std())))
    return candidates


def peak_candidates(
    probabilities: NDArray[np.float32], gland: Region, limits: CandidateLimits, *, spacing: tuple[float, ...] = SPACING
) -> list[Candidate]:
    """The highest peaks of lesion probability near the gland, from (members, classes, z, y, x)."""
    reach = np.ceil(limits.gland_reach_mm / np.array(spacing[::-1]))
    box = gland.box.grown(reach).clipped(probabilities.shape[2:])
    near = ndimage.distance_transform_edt(~gland.within(box), sampling=spacing[::-1]) <= limits.gland_reach_mm
    by_member = box.cut(probabilities[:, Tissue.LESION])
    # The median takes out hot voxels, which would otherwise set the score and outline of the lesion around them.
    lesion = ndimage.median_filter(by_member.mean(axis=0), size=(1, 3, 3)) * near
    candidates = []
    for region in _peak_regions(lesion, limits, voxel_mm3=float(np.prod(spacing))):
        score = float(region.box.cut(lesion)[region.mask].max())
        peaks = region.box.cut(by_member)[:, region.mask].max(axis=1)
        candidates.append(Candidate(region=region.shifted(box.start), score=score, disagreement=float(peaks.std())))
    return candidates


def _peak_regions(lesion: NDArray[np.float32], limits: CandidateLimits, *, voxel_mm3: float) -> list[Region]:
    """The blob around each of the highest local maxima, unless it is tiny or is the shoulder of a higher one.

    This is the dynamic rule of report_guided_annotation, whose own code peels shells off every blob, and takes seconds
    on a plateau.
    """
    tight = Box.around(lesion >= limits.lowest_peak / limits.outline_factor)
    if not all(tight.shape):
        return []
    heights = tight.cut(lesion)
    maxima = np.where(heights == ndimage.maximum_filter(heights, size=3), heights, 0)
    regions: list[Region] = []
    for _ in range(MOST_MAXIMA):
        highest = np.unravel_index(maxima.argmax(), maxima.shape)
        peak = float(maxima[highest])
        if peak < (limits.lowest_further_peak if regions else limits.lowest_peak) or len(regions) == limits.most:
            break
        blob = _blob(heights, highest, limits.outline_factor)
        if limits.close_outline_factor and heights[blob].max() > peak:
            blob = _blob(heights, highest, limits.close_outline_factor)
        maxima[highest] = 0
        if np.count_nonzero(blob) * voxel_mm3 >= limits.smallest_blob_mm3:
            maxima[blob] = 0
            if heights[blob].max() == peak:
                regions.append(Region.of(blob, tight.start))
    return regions


def _blob(heights: NDArray[np.float32], peak: tuple[np.intp, ...], factor: float) -> Mask:
    """The voxels that are joined to a peak, and no lower than its height over `factor`."""
    blobs, _ = ndimage.label(heights >= float(heights[peak]) / factor, TOUCHING)
    return np.asarray(blobs == blobs[peak])
