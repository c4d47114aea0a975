"""Masks and scribbles, each on the grid of its own file, and how they move to another."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike, NDArray

from cspca.errors import InputError
from cspca.imaging.components import components
from cspca.imaging.geometry import NOTHING, Box, Floats, Geometry, Region, union
from cspca.imaging.resampling import resample_region
from cspca.readers.volumes.images import read_volume, volume_stem
from cspca_training.labels.labelling import CaseLabels, Unlabelled

MOST_LABELS = 64
"""A volume with more distinct values than this is a scan."""


@dataclass(frozen=True, eq=False)
class Drawing:
    """Marked voxels, and the grid that they were marked on."""

    region: Region
    geometry: Geometry

    @property
    def points(self) -> Floats:
        """(voxels, 3) the centres of the marked voxels, in patient space."""
        return self.geometry.to_patient(np.argwhere(self.region.mask) + self.region.box.start)

    def parts(self) -> list["Drawing"]:
        return [Drawing(part, self.geometry) for part in components(self.region)]

    def resampled(self, grid: Geometry) -> Region:
        """The voxels of `grid` that lie at least half inside the drawing. Thin parts vanish."""
        return self.region if grid == self.geometry else resample_region(self.region, self.geometry, grid)

    def on(self, grid: Geometry) -> Region:
        """Lesions on another grid. One that is too small or out of view keeps one voxel, which may lie off the grid."""
        parts = ((part, part.resampled(grid)) for part in self.parts())
        return union(region if region.voxels else nearest_voxels(_middle(part.points), grid) for part, region in parts)

    def traced(self, grid: Geometry) -> Region:
        """Scribbles on another grid. However thin a stroke is, each of its voxels marks the one that it falls in."""
        return union([self.resampled(grid), nearest_voxels(self.points, grid)])


def nearest_voxels(points: ArrayLike, grid: Geometry) -> Region:
    """The voxels that hold these points (n, 3) of patient space, on the grid or off it."""
    indices = np.floor(grid.to_indices(points) + 0.5).astype(int)
    if not len(indices):
        return NOTHING
    box = Box.between(indices.min(axis=0), indices.max(axis=0) + 1)
    mask = np.zeros(box.shape, dtype=bool)
    mask[*(indices - box.start).T] = True
    return Region(box, mask)


def in_view(region: Region, grid: Geometry) -> Region:
    """The part of a region that lies on its grid."""
    box = region.box.clipped(grid.shape)
    return Region.of(region.within(box), box.start)


def read_mask(path: Path, *, value: int | None = None) -> Drawing:
    """The voxels of a mask file that hold `value`, or by default any label."""
    image = read_volume(path)
    voxels = sitk.GetArrayViewFromImage(image)
    region = Region.of(voxels > 0 if value is None else voxels == value)
    label_values(voxels[region.box.slices][region.mask], path)
    return Drawing(region, Geometry.of(image))


def label_values(marked: NDArray[Any], path: Path) -> list[int]:
    """The distinct labels of a file's marked voxels. A scan or a probability map is refused."""
    values = np.unique(marked)
    if len(values) > MOST_LABELS or not np.allclose(values, np.rint(values), atol=0.01):
        raise InputError(f"{path} holds intensities or probabilities, not labels: give a mask of whole numbers.")
    return sorted({round(value) for value in values.tolist()})


def read_lesion_mask(labels: CaseLabels, *, read: Callable[[Path], Drawing] = read_mask) -> Drawing:
    """A case's lesion mask, checked against its diagnosis."""
    if labels.lesion_mask is None:
        raise Unlabelled("It has no lesion mask, so it is unlabelled: give it one, which is empty if it is negative.")
    lesions = read(labels.lesion_mask)
    if labels.positive and not lesions.region.voxels:
        raise Unlabelled(f"{labels.lesion_mask} is empty, but the case is listed as positive: mark its lesion.")
    if labels.positive is False and lesions.region.voxels:
        raise InputError(f"{labels.lesion_mask} marks a lesion, but the case is listed as negative: correct either.")
    return lesions


def mask_stem(name: str) -> str | None:
    """A file name without its suffix, which for Slicer is `.seg.nrrd`, or None if it is hidden or not a volume's."""
    stem = volume_stem(name)
    return stem and re.sub(r"\.seg$", "", stem, flags=re.IGNORECASE)


def mask_files(folder: Path) -> dict[str, Path]:
    """A folder's volumes, by their names without the suffix. A folder that is not there has none."""
    masks: dict[str, Path] = {}
    for path in sorted(folder.glob("*")):
        if (name := mask_stem(path.name)) and masks.setdefault(name, path) != path:
            raise InputError(f"{masks[name]} and {path.name} are two masks for one case: remove one of them.")
    return masks


def _middle(points: Floats) -> Floats:
    """(1, 3) the point that is nearest to the mean of them all."""
    return points[[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]]
