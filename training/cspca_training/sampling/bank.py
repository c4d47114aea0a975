"""A fold's training samples, cropped and normalised once."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

from cspca_training.dataset import Case, Dataset
from cspca_training.labels.classes import only_scribbled
from cspca_training.recipe import Recipe
from cspca_training.sampling.samples import Samples
from cspca_training.sampling.slices import CaseSlices, kept_shape
from cspca_training.sampling.store import DeviceStore, FileStore, Store, fits

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Catalogue:
    """What is known of each sample: a slice in 2D, or a run of slices in 3D. The kinds are on the CPU.

    Attributes:
        rows: (samples, z), where its slices and their neighbours are stored.
        absent, outlined, gland_levels: As in `Samples`.
        with_lesion: Its kind, if a lesion is marked in it.
        healthy: Its kind, if it has no marked lesion, and has gland that is known not to be lesion.
        lesion_free: Whether all of it is known to be free of lesion.
        has_room: Whether a finding could be painted in it.
    """

    rows: Tensor
    absent: Tensor
    outlined: Tensor
    gland_levels: Tensor
    with_lesion: Tensor
    healthy: Tensor
    lesion_free: Tensor
    has_room: Tensor


@dataclass(frozen=True, kw_only=True)
class Bank:
    """The slices of all training cases. Its length is that of an epoch.

    Attributes:
        streams: Whether the slices are in a file. Then a CUDA graph cannot hold the drawing of a batch.
        positive_exams: How many of the cases have a marked lesion.
    """

    scans: Store
    marks: Store
    catalogue: Catalogue
    device: torch.device
    streams: bool
    positive_exams: int
    epoch: int

    @classmethod
    def load(
        cls,
        dataset: Dataset,
        cases: Sequence[Case],
        recipe: Recipe,
        device: torch.device,
        *,
        scratch: Path | None = None,
    ) -> Self:
        """Load cases at the recipe's spacing. If they do not fit on the device, they go to a file in `scratch`."""
        shapes = [kept_shape(case, recipe) for case in cases]
        rows = sum(shape[0] + 2 * recipe.view.neighbours for shape in shapes)
        layouts = [((rows, recipe.view.scans, *shapes[0][1:]), torch.float16), ((rows, *shapes[0][1:]), torch.uint8)]
        size = sum(math.prod(shape) * dtype.itemsize for shape, dtype in layouts)
        streams = not fits(size, device)
        if streams:
            log.info("The training cases take %.1f GB, so they are streamed from a temporary file.", size / 1e9)
        scans, marks = (
            FileStore(shape, dtype, device, scratch) if streams else DeviceStore(shape, dtype, device)
            for shape, dtype in layouts
        )

        columns: dict[str, list[NDArray[Any]]] = defaultdict(list)
        first_row, far_side_healthy = 0, only_scribbled(cases)
        for case in cases:
            slices = CaseSlices.load(dataset, case, recipe, far_side_healthy=far_side_healthy)
            scans.append(slices.scans)
            marks.append(slices.labels.marks)
            for name, values in _catalogue_entries(slices, recipe, first_row).items():
                columns[name].append(values)
            first_row += len(slices.scans)
        tensors = {name: torch.from_numpy(np.concatenate(values)) for name, values in columns.items()}
        for name in ("rows", "absent", "outlined", "gland_levels"):
            tensors[name] = tensors[name].to("cpu" if streams else device)
        return cls(
            scans=scans,
            marks=marks,
            catalogue=Catalogue(**tensors),
            device=device,
            streams=streams,
            positive_exams=sum(bool(values.any()) for values in columns["with_lesion"]),
            epoch=epoch_length(cases, recipe),
        )

    def __len__(self) -> int:
        return self.epoch

    def gather(self, chosen: Tensor) -> Samples:
        """The samples at (n,) places in the catalogue, on the device that trains."""
        rows = self.catalogue.rows[chosen]
        scans = self.scans.read(rows.flatten()).unflatten(0, rows.shape)
        return Samples(
            scans=scans.transpose(1, 2).to(torch.float32, memory_format=torch.contiguous_format),
            marks=self.marks.read(rows.flatten()).unflatten(0, rows.shape),
            absent=self.catalogue.absent[chosen].to(self.device),
            outlined=self.catalogue.outlined[chosen].to(self.device),
            gland_levels=self.catalogue.gland_levels[chosen].to(self.device),
        )


def epoch_length(cases: Sequence[Case], recipe: Recipe) -> int:
    """The draws in an epoch: one for each slice in 2D, and one for each case in 3D."""
    return len(cases) if recipe.view.dimensions == 3 else sum(kept_shape(case, recipe)[0] for case in cases)


def _catalogue_entries(slices: CaseSlices, recipe: Recipe, first_row: int) -> dict[str, Any]:
    """A case's part, as an array, of each field of the `Catalogue`."""
    depth, neighbours = recipe.patch_shape[0], recipe.view.neighbours
    stacks = sliding_window_view(np.arange(len(slices.scans)), depth + 2 * neighbours)
    predicted = stacks[:, neighbours : neighbours + depth]
    with_lesion = slices.shows_lesion[predicted].any(axis=1)
    return {
        "rows": first_row + stacks,
        "absent": slices.labels.absent[predicted].all(axis=1),
        "outlined": np.full(len(stacks), slices.labels.outlined),
        "gland_levels": np.tile(slices.gland_levels, (len(stacks), 1)),
        "with_lesion": with_lesion,
        "healthy": slices.shows_healthy_gland[predicted].any(axis=1) & ~with_lesion,
        "lesion_free": slices.lesion_free[predicted].all(axis=1),
        "has_room": slices.has_room[predicted].any(axis=1),
    }
