"""Which candidates hit which lesions, in one case. All regions lie on one grid."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from cspca.imaging.components import components
from cspca.imaging.geometry import Region, union
from cspca.system.quiet import import_quietly

picai_eval = import_quietly("picai_eval")


@dataclass(frozen=True)
class Detection:
    """One connected component of a detection map, and its value there."""

    region: Region
    score: float


class Match(Struct, frozen=True):
    """A hit, a miss (a lesion with a score of 0), or a false positive (no lesion)."""

    lesion: bool
    score: float
    overlap: float = 0.0


def match_lesions(detections: Sequence[Detection], lesions: Region) -> tuple[Match, ...]:
    """picai_eval's one-to-one matching at an IoU of 0.1.

    Its cost grows with lesions x candidates x voxels, so it sees only the box around the lesions and the candidates
    that reach them. The others are false positives however the matching goes.
    """
    far = _false_positives(detections, lesions)
    if not lesions.voxels:
        return far
    near = [detection for detection in detections if _overlap(detection.region, lesions)]
    box = union([lesions, *(detection.region for detection in near)]).box
    scores = np.zeros(box.shape, dtype=np.float32)
    for detection in near:
        scores[detection.region.within(box)] = detection.score
    found, *_ = picai_eval.eval.evaluate_case(y_det=scores, y_true=lesions.within(box))
    return tuple(Match(bool(lesion), float(score), float(overlap)) for lesion, score, overlap in found) + far


def match_scribbles(detections: Sequence[Detection], scribbles: Region) -> tuple[Match, ...]:
    """Each scribble gets the highest score among the candidates that share a voxel with it.

    One candidate may take several, since the scribbles of one lesion need not be connected.
    """
    touched = []
    for scribble in components(scribbles):
        scores = [found.score for found in detections if _overlap(found.region, scribble)]
        touched.append(Match(True, _as_float32(max(scores, default=0.0))))
    return (*touched, *_false_positives(detections, scribbles))


def _false_positives(detections: Iterable[Detection], truth: Region) -> tuple[Match, ...]:
    return tuple(Match(False, _as_float32(found.score)) for found in detections if not _overlap(found.region, truth))


def _as_float32(score: float) -> float:
    """A score as a detection map holds it, so that ties fall alike in memory and on disk."""
    return float(np.float32(score))


def _overlap(region: Region, other: Region) -> int:
    return int(np.count_nonzero(region.mask & other.within(region.box)))
