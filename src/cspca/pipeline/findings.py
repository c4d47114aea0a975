"""What the networks found in an exam, on the working grid. Ranking, calibration and the threshold come after."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cspca.imaging.flags import Doubt, Flag
from cspca.imaging.geometry import Box, Geometry, Region
from cspca.model.ranking import CandidateFeatures


@dataclass(frozen=True, kw_only=True)
class MeasuredCandidate:
    region: Region
    features: CandidateFeatures
    disagreement: float
    mean_adc: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Findings:
    """The gland and the lesion candidates.

    Attributes:
        peripheral_zone: None if the model does not know the zones.
        window: The part of `grid` that the networks saw.
        probability: Of lesion in `window`, averaged over the networks.
        grid: The working grid, on which all regions here lie.
        native: The T2's own grid.
        voxel_hash: The exam's.
    """

    gland: Region
    peripheral_zone: Region | None
    candidates: tuple[MeasuredCandidate, ...]
    flags: tuple[Flag, ...]
    doubts: tuple[Doubt, ...]
    window: Box
    probability: NDArray[np.float16]
    grid: Geometry
    native: Geometry
    voxel_hash: str | None

    @property
    def is_determined(self) -> bool:
        return Flag.NO_GLAND not in self.flags
