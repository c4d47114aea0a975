"""From candidates on the working grid to scored lesions on the T2's grid."""

from collections.abc import Iterable

import numpy as np

from cspca.imaging.components import largest_component, with_neighbours
from cspca.imaging.geometry import Region
from cspca.imaging.lesion import Lesion
from cspca.imaging.resampling import resample_region
from cspca.model.ranking import Ranking
from cspca.model.threshold import Threshold
from cspca.pipeline.findings import Findings, MeasuredCandidate
from cspca.pipeline.measurements import level_of, sector_of, side_of, zone_of


def native_lesions(
    findings: Findings, *, ranking: Ranking | None = None, threshold: Threshold | None = None
) -> tuple[Lesion, ...]:
    """Lesions by falling score. Resampling can make two touch, which PI-CAI forbids, so the lower one gives way."""

    def score(candidate: MeasuredCandidate) -> float:
        """Rounded to float32, so that it is the very value in the detection map."""
        return float(np.float32(ranking.score(candidate.features) if ranking else candidate.features.network_score))

    lesions: list[Lesion] = []
    taken: list[Region] = []
    for candidate in sorted(findings.candidates, key=score, reverse=True):
        region = resample_region(candidate.region, findings.grid, findings.native)
        region = _clear_of(region, taken)
        if region.voxels:
            taken.append(with_neighbours(region))
            lesions.append(_described(candidate, region, score(candidate), findings, threshold))
    return tuple(lesions)


def _clear_of(region: Region, others: Iterable[Region]) -> Region:
    """The largest part of a region that overlaps none of the others."""
    free = region.mask.copy()
    for other in others:
        free &= ~other.within(region.box)
    return largest_component(Region.of(free, region.box.start))


def _described(
    candidate: MeasuredCandidate, native: Region, score: float, findings: Findings, threshold: Threshold | None
) -> Lesion:
    gland = findings.gland
    if not gland.voxels:  # the paper's networks may find none, and then their crop stands in for it
        gland = Region(findings.window, np.ones(findings.window.shape, dtype=bool))
    zone = zone_of(candidate.region, gland, findings.peripheral_zone) if findings.peripheral_zone else None
    return Lesion(
        score=score,
        suspicious=threshold is None or score >= threshold.score,
        disagreement=candidate.disagreement,
        mean_adc=candidate.mean_adc,
        lowest_adc=candidate.features.lowest_adc,
        side=side_of(candidate.region, gland, findings.grid),
        level=level_of(candidate.region, gland),
        zone=zone,
        sector=sector_of(candidate.region, gland, zone) if zone else None,
        region=native,
        geometry=findings.native,
    )
