"""A fold's training slices, cropped and normalised once, and kept on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from cspca.geometry import Box, Floats
from cspca.views import Framing, central_box, grid_centre, normalised
from cspca.working import WorkingExam
from cspca_training.dataset import Case, Dataset, Labels
from cspca_training.recipe import Recipe
from cspca_training.sampling import marks

GLAND_FIELD = 160
"""Pixels across a gland-framed slice. Crops wander over it, and so teach the network what is not gland."""


@dataclass(frozen=True, kw_only=True)
class Bank:
    """All cases' slices in one stack. A sample is a run of `depth` slices, from one of `starts`.

    Attributes:
        scans: (slices, scans, y, x), float16.
        flags: (slices, y, x), as in `marks`.
        absent: (slices, 3), the classes known to be absent.
        gland_levels: (slices, scans), each scan's median in the case's gland.
        positive: (samples,), whether a lesion is marked in the sample.
        host: (samples,), whether the sample has lesion-free gland to insert a lesion in.
    """

    scans: Tensor
    flags: Tensor
    absent: Tensor
    gland_levels: Tensor
    starts: Tensor
    positive: Tensor
    host: Tensor
    depth: int
    positive_cases: int

    @classmethod
    def load(cls, dataset: Dataset, cases: Sequence[Case], recipe: Recipe, device: torch.device) -> Self:
        view = recipe.view
        depths = [_box(dataset.exam(case), np.zeros(3), recipe).shape[0] for case in cases]
        width = _box(dataset.exam(cases[0]), np.zeros(3), recipe).shape[1]
        depth = depths[0] if view.dimensions == 3 else 2 * view.context + 1
        scans = torch.empty((sum(depths), view.scans, width, width), dtype=torch.float16, device=device)
        flags = torch.empty((sum(depths), width, width), dtype=torch.uint8, device=device)
        absent = np.empty((sum(depths), 3), dtype=bool)
        levels = np.empty((sum(depths), view.scans), dtype=np.float32)
        positive, host, starts = [], [], []
        for case, stop, length in zip(cases, np.cumsum(depths).tolist(), depths, strict=True):
            rows = slice(stop - length, stop)
            exam, labels = dataset.exam(case), dataset.labels(case)
            centre = _centre(exam, labels)
            box = _box(exam, centre, recipe)
            voxels, marked = normalised(exam, view, box, centre=centre), marks.case_marks(case, labels, recipe, box)
            gland = marked.flags & marks.HOST > 0
            scans[rows], flags[rows] = torch.from_numpy(voxels).transpose(0, 1), torch.from_numpy(marked.flags)
            absent[rows], levels[rows] = marked.absent, np.median(voxels[:, gland], axis=1) if gland.any() else 1
            labelled = slice(view.context, length - view.context)
            lesion = (marked.flags & marks.LABEL == marks.LESION).any(axis=(1, 2))
            positive += [lesion.any()] if view.dimensions == 3 else lesion[labelled].tolist()
            host += (
                [False] if view.dimensions == 3 else (gland.any(axis=(1, 2)) & marked.absent[:, 2])[labelled].tolist()
            )
            starts += range(rows.start, stop - depth + 1)
        return cls(
            scans=scans,
            flags=flags,
            absent=torch.from_numpy(absent).to(device),
            gland_levels=torch.from_numpy(levels).to(device),
            starts=torch.tensor(starts, device=device),
            positive=torch.from_numpy(np.array(positive)),
            host=torch.from_numpy(np.array(host)),
            depth=depth,
            positive_cases=sum(case.positive for case in cases),
        )


def _centre(exam: WorkingExam, labels: Labels) -> Floats:
    return labels.gland.centroid if labels.gland.voxels else grid_centre(exam)


def _box(exam: WorkingExam, centre: Floats, recipe: Recipe) -> Box:
    """What to keep of an exam, with the context slices beyond its ends."""
    box = central_box(exam)
    if recipe.view.framing is Framing.GLAND:
        box = Box.about([grid_centre(exam)[0], *centre[1:]], (exam.grid.shape[0], GLAND_FIELD, GLAND_FIELD))
    return box.grown((recipe.view.context, 0, 0))
