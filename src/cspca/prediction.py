"""What the detector found in one exam, on the T2's own grid."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from cspca.errors import InputError
from cspca.geometry import Geometry, Region
from cspca.likelihood import Calibration, LikelihoodKind
from cspca.model.manifest import ModelIdentity
from cspca.resampling import resample_region, to_image


class Side(StrEnum):
    """The patient's side, from the middle of the gland."""

    LEFT = "left"
    RIGHT = "right"
    MIDLINE = "midline"


class Flag(StrEnum):
    """A reason not to rely on a result."""

    NO_GLAND = "No prostate was found in view, so this is not a negative result: check the scans."
    GLAND_CUT_OFF = "The prostate reaches the edge of the scan, so part of it may not have been examined."
    ADC_INCOMPLETE = "The ADC map misses part of the prostate, so that part was not examined."


@dataclass(frozen=True, kw_only=True)
class Lesion:
    """One lesion candidate.

    Attributes:
        score: From 0 to 1; its value in the detection map.
        disagreement: The standard deviation of the score over the folds.
        mean_adc: In 10⁻⁶ mm²/s.
        region: Its voxels, on `geometry`.
        geometry: The T2's grid.
    """

    score: float
    disagreement: float
    mean_adc: float
    side: Side
    region: Region
    geometry: Geometry

    @property
    def volume_ml(self) -> float:
        return self.region.voxels * self.geometry.voxel_ml

    @property
    def position_mm(self) -> tuple[float, ...]:
        """The centroid in patient space (LPS)."""
        return tuple(self.geometry.to_patient(self.region.centroid).tolist())

    @cached_property
    def longest_diameter_mm(self) -> float:
        """The greatest distance, in any direction, between the centres of two of its voxels."""
        from scipy.spatial import ConvexHull, distance

        surface = self.region.mask & ~ndimage.binary_erosion(self.region.mask)
        points = self.geometry.to_patient(np.argwhere(surface))
        if len(points) > 100:
            points = points[ConvexHull(points, qhull_options="QJ").vertices]
        return float(distance.pdist(points).max(initial=0.0))


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """The result for one exam.

    Attributes:
        likelihood: Of csPCa, from 0 to 1. `likelihood_kind` says whether it is a probability.
        psa_density: The PSA density that went into the likelihood, if one did.
        lesions: Highest score first. They neither overlap nor touch.
        geometry: The T2's grid.
        working_gland: The gland on `working_grid`; `gland` is the same on the T2's grid.
    """

    likelihood: float
    likelihood_kind: LikelihoodKind
    psa_density: float | None
    lesions: tuple[Lesion, ...]
    flags: tuple[Flag, ...]
    model: ModelIdentity
    geometry: Geometry
    working_gland: Region
    working_grid: Geometry

    @property
    def top_score(self) -> float:
        return self.lesions[0].score if self.lesions else 0.0

    def checked(self, *, adc: str) -> Self:
        """Refuse a result whose low score could be no more than a gap in the ADC map, which `adc` names."""
        if Flag.ADC_INCOMPLETE in self.flags:
            raise InputError(f"{adc} misses part of the prostate: give an ADC map that covers all of it.")
        return self

    def calibrated(self, calibration: Calibration, psa_density: float | None) -> Self:
        """The same findings, with the likelihood that a calibration gives them, unless it is undetermined."""
        if Flag.NO_GLAND in self.flags:
            return self
        return replace(
            self,
            likelihood=calibration.likelihood(self.top_score, psa_density),
            likelihood_kind=calibration.kind,
            psa_density=psa_density if calibration.uses(psa_density) else None,
        )

    @cached_property
    def gland(self) -> Region:
        return resample_region(self.working_gland, self.working_grid, self.geometry)

    @property
    def gland_volume_ml(self) -> float:
        return self.gland.voxels * self.geometry.voxel_ml

    def detection_map(self) -> sitk.Image:
        """The PI-CAI detection map: float32, each lesion's score on a background of 0."""
        scores = np.zeros(self.geometry.shape, dtype=np.float32)
        for lesion in self.lesions:
            scores[lesion.region.box.slices][lesion.region.mask] = lesion.score
        return to_image(scores, self.geometry)

    def gland_mask(self) -> sitk.Image:
        """The whole gland: 8-bit, 1 on a background of 0."""
        return to_image(self.gland.dense(self.geometry.shape), self.geometry)
