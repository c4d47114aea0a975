"""Maps and masks from files. picai_eval ignores geometry and lets most faults pass; these checks do not."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cspca.errors import InputError
from cspca.imaging.components import components
from cspca.imaging.geometry import Box, Geometry, Region
from cspca_training.evaluation.matching import Detection
from cspca_training.evaluation.sparse import Sparse, read_sparse
from cspca_training.labels.masks import Drawing, label_values

SAME_GRID_MM = 0.5
"""Grids of one size whose corners agree this well are one grid, with headers that were rounded differently."""


@dataclass(frozen=True, kw_only=True)
class DetectionMap:
    """`geometry` is None for a bare array, or an image that was saved with no header."""

    path: Path
    detections: Sequence[Detection]
    shape: tuple[int, ...]
    geometry: Geometry | None

    def grid(self, truth: Geometry) -> Geometry:
        """The grid that the detections lie on. It is the truth's own wherever the two agree."""
        if self.geometry is None:
            if self.shape != truth.shape:
                raise InputError(
                    f"{self.path} has no geometry, and its shape {self.shape} is not its mask's {truth.shape}: "
                    "save it with the header of its T2."
                )
            return truth
        if same_grid(self.geometry, truth):
            return truth
        if not all(self.geometry.box_covering(truth).shape):
            raise InputError(f"{self.path} and its mask do not overlap in patient space: check that they are one case.")
        return self.geometry


def same_grid(first: Geometry, second: Geometry) -> bool:
    corners = np.array(list(np.ndindex(2, 2, 2))) * first.shape
    apart = np.linalg.norm(first.to_patient(corners) - second.to_patient(corners), axis=1)
    return first.size == second.size and bool(apart.max() <= SAME_GRID_MM)


def placed(drawing: Drawing, grid: Geometry) -> Region:
    """Lesions on a map's grid, carried on beyond its edges so that a cropped map does not trim the truth."""
    if same_grid(drawing.geometry, grid):
        return drawing.region
    wide = Box((0, 0, 0), grid.shape).grown(grid.shape)
    region = drawing.on(grid.within(wide))
    return Region(region.box.shifted(wide.start), region.mask)


def read_drawing(path: Path) -> Drawing:
    """A mask's voxels that hold any label."""
    labels, geometry = read_sparse(path)
    region = Region.of(labels.values > 0, labels.region.box.start)
    label_values(labels.under(region), path)
    return Drawing(region, geometry)


def read_detection_map(path: Path) -> DetectionMap:
    if path.suffix == ".npy":
        array = _read_array(path)
        return DetectionMap(path=path, detections=_detections(Sparse.of(array), path), shape=array.shape, geometry=None)
    scores, geometry = read_sparse(path)
    bare = geometry == Geometry(geometry.size, (1, 1, 1), (0, 0, 0), (1, 0, 0, 0, 1, 0, 0, 0, 1))
    detections = _detections(scores, path)
    return DetectionMap(path=path, detections=detections, shape=geometry.shape, geometry=None if bare else geometry)


def _read_array(path: Path) -> NDArray[Any]:
    try:
        scores = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as cause:
        raise InputError(f"{path} cannot be read as an array of numbers ({cause}): save it again.") from cause
    if scores.ndim != 3 or scores.dtype.kind not in "biuf":
        raise InputError(f"{path} is not a three-dimensional array of numbers: save the map as (z, y, x).")
    return scores


def _detections(scores: Sparse, path: Path) -> list[Detection]:
    values = scores.under(scores.region)
    if not ((values > 0) & (values <= 1)).all():
        raise InputError(f"{path} has values that are not between 0 and 1: give each lesion a score in that range.")
    detections = []
    for part in components(scores.region):
        values = scores.under(part)
        if values.min() != values.max():
            raise InputError(
                f"{path} is not a detection map, as voxels that touch have different values: extract lesion "
                "candidates from it, each with one score."
            )
        detections.append(Detection(part, float(values[0])))
    return detections
