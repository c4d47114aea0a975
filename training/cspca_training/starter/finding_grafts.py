"""Negative exams, each with one real finding grafted into it, for measuring the fold that held both patients out."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from cspca.imaging.geometry import Floats, Mask, Region
from cspca.imaging.scans import Scan
from cspca.imaging.working import WorkingExam
from cspca.prediction import Prediction
from cspca_training.dataset import Dataset
from cspca_training.simulation.fitting_priors import GLAND_T2
from cspca_training.starter.hosts import EXAM_WIDTH_MM, Host, hosts_by_fold, mixed, sampled
from cspca_training.starter.patients import patient_folds
from cspca_training.starter.published import FindingPatch, read_finding_patches

T2_PIXEL_MM = 0.5
CROP_BY_OUTLINE = 1.4
WIDE_SLICE_SHARE = 0.7
"""Findings go into slices with at least this share of the gland's largest section."""
STROMA_DEPTH_SHARE, STROMA_HALF_WIDTH_MM = 0.25, 8


@dataclass(frozen=True, kw_only=True, eq=False)
class GraftedFinding:
    """A finding in an exam.

    Attributes:
        fold: Holds out both the finding's patient and the host's.
        weight: (y, x), the finding's share of each pixel in its slices.
        outline: Where that share is 1.
    """

    patch: FindingPatch
    fold: int
    exam: WorkingExam
    weight: Floats
    outline: Region

    def score(self, prediction: Prediction) -> float:
        """The detection map's highest value on the finding."""
        on_it = (
            lesion for lesion in prediction.lesions if lesion.region.within(self.outline.box)[self.outline.mask].any()
        )
        return max((lesion.score for lesion in on_it), default=0.0)


def grafted_findings(data: Path, dataset: Dataset) -> Iterator[GraftedFinding]:
    """Every finding, in an exam of its patient's fold. The same finding always goes to the same place."""
    hosts, folds = hosts_by_fold(dataset, width_mm=EXAM_WIDTH_MM), patient_folds(data)
    for patch in read_finding_patches(data):
        random = np.random.default_rng(zlib.crc32(patch.key.encode()))
        choices = hosts[folds[patch.patient]]
        yield graft_finding(patch, choices[random.integers(len(choices))], random)


def graft_finding(patch: FindingPatch, host: Host, random: np.random.Generator) -> GraftedFinding:
    """The T2 and ADC crops over three slices of the finding's zone, with a soft round edge, and no high-b scan."""
    z, *centre = random.choice(np.argwhere(sites(host, patch.zone)))
    offsets = np.indices(host.gland.shape[1:], dtype=np.float64) - np.reshape(centre, (2, 1, 1))
    width_mm = len(patch.t2w) * T2_PIXEL_MM
    radius = np.hypot(*offsets) / (width_mm / 2)
    weight = np.clip((1 - radius) / (1 - 1 / CROP_BY_OUTLINE), 0, 1)

    t2w, adc, hbv = host.exam.channels.astype(np.float32)
    gain = float(np.median(t2w[host.gland])) / GLAND_T2
    slices = slice(z - 1, z + 2)
    t2w[slices] = mixed(t2w[slices], gain * sampled(patch.t2w, offsets, pixel_mm=T2_PIXEL_MM), weight)
    adc[slices] = mixed(adc[slices], sampled(patch.adc, offsets, pixel_mm=width_mm / len(patch.adc)), weight)
    channels = np.stack([t2w, adc, hbv]).astype(np.float16)
    channels[Scan.HBV.channel] = 0
    return GraftedFinding(
        patch=patch,
        fold=host.case.fold,
        exam=replace(host.exam, channels=channels),
        weight=weight,
        outline=Region.of(np.stack([weight == 1] * 3), (z - 1, 0, 0)),
    )


def sites(host: Host, zone: str) -> Mask:
    """Where the middle of a finding of this zone may lie. One of no zone in the gland goes in the peripheral zone."""
    areas = host.gland.sum(axis=(1, 2), keepdims=True)
    inner = ndimage.binary_erosion(host.gland, np.ones((1, 5, 5))) & (areas >= WIDE_SLICE_SHARE * areas.max())
    _, y, x = np.indices(host.gland.shape)
    gland = Region.of(host.gland)
    is_in_front = y < gland.box.start[1] + STROMA_DEPTH_SHARE * gland.box.shape[1]
    stroma = is_in_front & (np.abs(x - gland.centroid[2]) <= STROMA_HALF_WIDTH_MM)
    central = inner & ~host.peripheral_zone
    return {"AS": central & stroma, "TZ": central & ~stroma}.get(zone, inner & host.peripheral_zone)
