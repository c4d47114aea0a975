"""The lesion-free exams into which patches are grafted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from cspca.imaging.geometry import Box, Floats, Mask
from cspca.imaging.working import WorkingExam
from cspca_training.dataset import Case, Dataset

EXAM_WIDTH_MM = 96
"""Enough to hold any of the hosts' glands. A network is done with it in a quarter of the time."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Host:
    """A negative exam, cut down to the slices of its gland and one more at each end. Masks are (z, y, x)."""

    case: Case
    exam: WorkingExam
    gland: Mask
    peripheral_zone: Mask

    @classmethod
    def of(cls, dataset: Dataset, case: Case, *, width_mm: int) -> Self:
        exam, labels = dataset.exam(case), dataset.labels(case)
        gland = labels.gland.box
        centre = [gland.start[0] + (gland.shape[0] - 1) / 2, *labels.gland.centroid[1:]]
        box = Box.about(centre, (gland.shape[0] + 2, width_mm, width_mm))
        grid = exam.grid.within(box)
        return cls(
            case=case,
            exam=replace(exam, channels=box.cut(exam.channels), grid=grid, native=grid, voxel_hash=None),
            gland=labels.gland.within(box),
            peripheral_zone=labels.peripheral_zone.within(box),
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class GraftedSlice:
    """`scans` is (3, y, x) and the masks are (y, x), as wide as the host, whose slice `z` it stands in for."""

    host: Host
    z: int
    scans: Floats
    lesion: Mask
    gland: Mask
    peripheral_zone: Mask


def hosts_by_fold(dataset: Dataset, *, width_mm: int, simulated: bool = False) -> dict[int, list[Host]]:
    """A patch goes into an exam of its own fold, so that one network holds out both patients.

    The hosts are the real negative exams, or else the `simulated` ones.
    """
    negatives = [case for case in dataset.cases if not case.positive and case.simulated == simulated]
    return {
        fold: [Host.of(dataset, case, width_mm=width_mm) for case in negatives if case.fold == fold]
        for fold in dataset.folds
    }


def sampled(plane: Floats, offsets_mm: Floats, *, pixel_mm: float) -> Floats:
    """A plane's values at (2, ...) offsets from its middle. Its edge is repeated beyond it."""
    middle = (len(plane) - 1) / 2
    return ndimage.map_coordinates(plane.astype(np.float32), offsets_mm / pixel_mm + middle, order=1, mode="nearest")


def mixed(host: Floats, graft: Floats, weight: Floats) -> Floats:
    return host + weight * (graft - host)
