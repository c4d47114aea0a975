"""Detection maps from files. picai_eval ignores geometry and lets most faults pass; these checks do not."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from cspca.errors import InputError
from cspca.imaging.components import components
from cspca.imaging.geometry import Box, Geometry, Region
from cspca.readers.volumes.images import read_volume
from cspca_training.evaluation.matching import Detection
from cspca_training.labels.drawing import Drawing, is_bare, located, same_grid


@dataclass(frozen=True, kw_only=True)
class DetectionMap:
    path: Path
    detections: Sequence[Detection]
    geometry: Geometry

    @property
    def top_score(self) -> float:
        return max((detection.score for detection in self.detections), default=0.0)

    @property
    def known_geometry(self) -> Geometry | None:
        """None for a bare array, or an image that was saved with no header."""
        return None if is_bare(self.geometry) else self.geometry

    def place(self, lesions: Drawing) -> Region:
        """True lesions on this map's grid, carried on beyond its edges so that a cropped map does not trim them."""
        grid = located(self.geometry, lesions.geometry, self.path)
        if same_grid(grid, lesions.geometry):
            return lesions.region
        if not all(grid.box_covering(lesions.geometry).shape):
            raise InputError(f"{self.path} and its mask do not overlap in patient space: check that they are one case.")
        wide = Box((0, 0, 0), grid.shape).grown(grid.shape)
        return lesions.on(grid.within(wide)).shifted(wide.start)


def read_detection_map(path: Path) -> DetectionMap:
    if path.suffix == ".npy":
        scores = _read_array(path)
        geometry = Geometry(scores.shape[::-1], (1, 1, 1), (0, 0, 0), (1, 0, 0, 0, 1, 0, 0, 0, 1))
    else:
        image = read_volume(path)
        scores, geometry = sitk.GetArrayViewFromImage(image), Geometry.of(image)
    return DetectionMap(path=path, detections=_detections(scores, path), geometry=geometry)


def _read_array(path: Path) -> NDArray[Any]:
    try:
        scores = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as cause:
        raise InputError(f"{path} cannot be read as an array of numbers ({cause}): save it again.") from cause
    if scores.ndim != 3 or scores.dtype.kind not in "biuf":
        raise InputError(f"{path} is not a three-dimensional array of numbers: save the map as (z, y, x).")
    return scores


def _detections(scores: NDArray[Any], path: Path) -> list[Detection]:
    detections = []
    for part in components(Region.of(scores != 0)):
        values = scores[part.box.slices][part.mask]
        if not ((values > 0) & (values <= 1)).all():
            raise InputError(f"{path} has values that are not between 0 and 1: give each lesion a score in that range.")
        if values.min() != values.max():
            raise InputError(
                f"{path} is not a detection map, as voxels that touch have different values: extract lesion "
                "candidates from it, each with one score."
            )
        detections.append(Detection(part, float(values[0])))
    return detections
