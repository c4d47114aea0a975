"""A fold's training samples, cropped and normalised once, and kept on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cspca.imaging.geometry import Box
from cspca.imaging.working import Tissue
from cspca.model.view import Framing, View
from cspca.pipeline.normalisation import central_box, grid_centre, normalised
from cspca_training.dataset import Case, Dataset
from cspca_training.labels import classes as marks
from cspca_training.recipe import Recipe
from cspca_training.sampling.samples import PAPER_SHAPE

GLAND_FIELD = 160
"""Pixels across a gland-framed slice. Crops wander over it, and so teach the network what is not gland."""


@dataclass(frozen=True, kw_only=True)
class Bank:
    """All samples: slices for a 2D network, with z of length 1, or volumes for a 3D one.

    Attributes:
        scans: (samples, z, scans, y, x), float16.
        flags: (samples, z, y, x), as in `marks`.
        absent: (samples, 3), the classes known to be absent.
        gland_levels: (samples, scans), each scan's median in the case's gland.
        positive: (samples,), whether a lesion is marked in the sample.
        host: (samples,), whether the sample has lesion-free gland to insert a lesion in.
    """

    scans: Tensor
    flags: Tensor
    absent: Tensor
    gland_levels: Tensor
    positive: Tensor
    host: Tensor
    positive_cases: int

    @classmethod
    def load(cls, dataset: Dataset, cases: Sequence[Case], recipe: Recipe, device: torch.device) -> Self:
        view = recipe.view
        shapes = [_kept_shape(case, view) for case in cases]
        slices, plane = sum(shape[0] for shape in shapes), shapes[0][1:]
        scans = torch.empty((slices, view.scans, *plane), dtype=torch.float16, device=device)
        flags = torch.empty((slices, *plane), dtype=torch.uint8, device=device)
        absent, levels = torch.empty((slices, 3), dtype=torch.bool), torch.ones((slices, view.scans))
        positive, host = torch.empty((2, slices), dtype=torch.bool)
        rows = slice(0, 0)
        for case, shape in zip(cases, shapes, strict=True):
            rows = slice(rows.stop, rows.stop + shape[0])
            voxels, marked = _load_case(dataset, case, recipe)
            gland = marked.flags & marks.HOST > 0
            scans[rows], flags[rows] = torch.from_numpy(voxels).transpose(0, 1), torch.from_numpy(marked.flags)
            absent[rows] = torch.from_numpy(marked.absent)
            positive[rows] = torch.from_numpy((marked.flags & marks.LABEL == marks.LESION).any(axis=(1, 2)))
            host[rows] = torch.from_numpy(gland.any(axis=(1, 2))) & absent[rows, Tissue.LESION]
            if gland.any():
                levels[rows] = torch.from_numpy(np.median(voxels[:, gland], axis=1))
        depth = PAPER_SHAPE[0] if view.dimensions == 3 else 1
        return cls(
            scans=scans.unflatten(0, (-1, depth)),
            flags=flags.unflatten(0, (-1, depth)),
            absent=absent.view(-1, depth, 3).all(dim=1).to(device),
            gland_levels=levels[::depth].to(device),
            positive=positive.view(-1, depth).any(dim=1),
            host=host.view(-1, depth).all(dim=1),
            positive_cases=sum(case.positive for case in cases),
        )

    def __len__(self) -> int:
        return len(self.scans)


def _kept_shape(case: Case, view: View) -> tuple[int, ...]:
    return (case.grid.shape[0], GLAND_FIELD, GLAND_FIELD) if view.framing is Framing.GLAND else PAPER_SHAPE


def _load_case(dataset: Dataset, case: Case, recipe: Recipe) -> tuple[NDArray[np.float32], marks.Marks]:
    exam, labels, view = dataset.exam(case), dataset.labels(case), recipe.view
    box, centre = central_box(exam), grid_centre(exam)
    if view.framing is Framing.GLAND:
        gland_centre = labels.gland.centroid if labels.gland.voxels else centre
        box, centre = Box.about([centre[0], *gland_centre[1:]], _kept_shape(case, view)), gland_centre
    return normalised(exam, view, box, centre=centre), marks.case_marks(case, labels, recipe, box)
