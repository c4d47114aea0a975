"""Training patches with their cuboids. Half of a batch is placed on a lesion, as in nnDetection."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from cspca.imaging.geometry import Box
from cspca.pipeline.normalisation import central_box
from cspca_training.boxes.cuboids import central_scans, numbered_cuboids
from cspca_training.boxes.network import box_settings
from cspca_training.dataset import Case, Dataset
from cspca_training.recipe import Recipe
from cspca_training.simulation.fields import uniform

LESION_SHARE = 0.5
ZOOM_RANGE = (0.8, 1.25)
"""A patch is cut this much wider or narrower, and resized in plane."""
GAMMA_RANGE = (0.75, 1.33)
MIRRORED_AXES = (-3, -1)
"""Head to foot, and side to side."""


@dataclass(frozen=True, kw_only=True)
class PatchBatch:
    """Patches on the device.

    Attributes:
        scans: (batch, scans, z, y, x).
        in_cuboid: (batch, 1, z, y, x), 1 or 0.
        boxes: For each patch, its cuboids as (cuboids, 6).
    """

    scans: Tensor
    in_cuboid: Tensor
    boxes: list[Tensor]


class PatchSampler:
    """Keeps each case's central crop in memory, and draws varied patches with torch's random numbers."""

    def __init__(self, dataset: Dataset, cases: Sequence[Case], recipe: Recipe, device: torch.device, *, size: int):
        self._shape, self._device, self._size = box_settings(recipe).patch, device, size
        self._scans, self._cuboids = [], []
        for case in cases:
            exam = dataset.exam(case)
            self._scans.append(central_scans(exam, recipe.view).astype(np.float16))
            self._cuboids.append(numbered_cuboids(case, dataset.labels(case), recipe.scribbles, central_box(exam)))
        self._lesions = [(index, box) for index, cuboids in enumerate(self._cuboids) for box in _boxes(cuboids)]

    def draw(self) -> PatchBatch:
        scans, cuboids = zip(*(self._patch() for _ in range(self._size)), strict=True)
        corners = [[[*box.start, *box.stop] for box in _boxes(numbers.numpy())] for numbers in cuboids]
        return PatchBatch(
            scans=torch.stack(scans).to(self._device),
            in_cuboid=(torch.stack(cuboids)[:, None] > 0).float().to(self._device),
            boxes=[torch.tensor(each, dtype=torch.float32, device=self._device).view(-1, 6) for each in corners],
        )

    def _patch(self) -> tuple[Tensor, Tensor]:
        """Scans (scans, z, y, x) and numbered cuboids (z, y, x)."""
        index, lesion = _integer(len(self._scans)), None
        if self._lesions and uniform(0, 1) < LESION_SHARE:
            index, lesion = self._lesions[_integer(len(self._lesions))]
        window = self._window(self._cuboids[index].shape, lesion)
        scans = torch.from_numpy(window.cut(self._scans[index])).float()
        cuboids = torch.from_numpy(window.cut(self._cuboids[index]).astype(np.float32))
        scans = functional.interpolate(scans, self._shape[1:], mode="bilinear")
        cuboids = functional.interpolate(cuboids[None], self._shape[1:], mode="nearest-exact")[0]
        gammas = torch.empty(len(scans), 1, 1, 1).uniform_(*GAMMA_RANGE)
        mirrored = [axis for axis in MIRRORED_AXES if _integer(2)]
        return scans.pow(gammas).flip(mirrored), cuboids.flip(mirrored).int()

    def _window(self, crop: tuple[int, ...], lesion: Box | None) -> Box:
        """A random box in the crop, which holds the lesion if there is one and it fits."""
        zoom = uniform(*ZOOM_RANGE)
        shape = np.minimum(np.rint(np.multiply(self._shape, (1, zoom, zoom))), crop).astype(int)
        room = np.subtract(crop, shape)
        lowest, highest = (np.subtract(lesion.stop, shape), np.array(lesion.start)) if lesion else (0 * room, room)
        ends = np.sort(np.clip([lowest, highest], 0, room), axis=0)
        start = [first + _integer(last - first + 1) for first, last in ends.T.tolist()]
        return Box.between(start, start + shape)


def _boxes(cuboids: NDArray[Any]) -> list[Box]:
    spans = [slices for slices in ndimage.find_objects(cuboids) if slices]
    return [Box.between([span.start for span in slices], [span.stop for span in slices]) for slices in spans]


def _integer(count: int) -> int:
    return int(torch.randint(count, ()))
