"""The gland and what lies around it, as the check of the anatomy measures them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cspca.imaging.geometry import Box, Floats, Mask, Region
from cspca.imaging.scans import Scan
from cspca.imaging.working import WorkingExam, shape_of
from cspca.pipeline.edges import PIXEL_MM, edge_agreement, edge_field

Block = NDArray[np.float32]

EXTENT_MM = (96.0, 128.0, 66.0)
"""It takes in the bladder and the rectum, as (x, y, z)."""
NEAR_PIXELS = 6
"""The gland's close surroundings are this wide."""
IN_SLICE = (1, 3, 3)
NODULE_PIXELS = (0.0, 3.0, 3.0)
"""The gland's texture is what remains after smoothing by this much."""
TISSUE_ADC, FLUID_ADC = 0.5, 1.5
"""Soft tissue, and fluid, have a higher ADC than these multiples of the gland's."""
FEWEST_VOXELS = 100


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The scans (scans, z, y, x) and the gland (z, y, x), centred on the gland, in pixels of about 2 mm."""

    scans: Block
    gland: Mask
    steps_mm: Floats

    @classmethod
    def of(cls, gland: Region, exam: WorkingExam) -> Self:
        factor = max(1, round(PIXEL_MM / exam.grid.spacing[0]))
        steps = (exam.grid.spacing[0] * factor, exam.grid.spacing[1] * factor, exam.grid.spacing[2])
        slices, rows, columns = shape_of(EXTENT_MM, steps)
        box = Box.about(gland.centroid, (slices, rows * factor, columns * factor))
        fine = box.cut(exam.channels).astype(np.float32)
        scans = np.mean([fine[..., row::factor, column::factor] for row, column in np.ndindex(factor, factor)], axis=0)
        return cls(scans, gland.within(box)[:, ::factor, ::factor], np.array(steps[::-1]))

    def scan(self, scan: Scan) -> Block:
        return self.scans[scan.channel]

    def gland_level(self, scan: Scan) -> float:
        return _percentile(self.scan(scan)[self.gland & (self.scan(scan) > 0)], 50)

    @cached_property
    def core(self) -> Mask:
        """The gland less its rim, which a small misalignment mixes with fat."""
        return ndimage.minimum_filter(self.gland, IN_SLICE)

    @cached_property
    def surroundings(self) -> Mask:
        """What is in view close to the gland."""
        near = ndimage.maximum_filter(self.gland, (1, 2 * NEAR_PIXELS + 1, 2 * NEAR_PIXELS + 1))
        return near & ~self.gland & (self.scan(Scan.T2W) > 0)

    @cached_property
    def fluid(self) -> Mask:
        """Solid pools of free water, of which the bladder is the largest."""
        return ndimage.minimum_filter(self.scan(Scan.ADC), IN_SLICE) > FLUID_ADC * self.gland_level(Scan.ADC)

    def offsets_mm(self, mask: Mask) -> Floats:
        """How far each voxel of a mask lies above, behind and to the left of the gland's centre, as (voxels, 3)."""
        return (np.argwhere(mask) - (np.array(mask.shape) - 1) / 2) * self.steps_mm

    def volume_ml(self, voxels: int) -> float:
        return voxels * float(np.prod(self.steps_mm)) / 1000

    def fluid_level(self, scan: Scan, *, percentile: float = 50) -> float:
        """A percentile of a scan in the fluid, over its level in the gland."""
        return _percentile(self.scan(scan)[self.fluid], percentile) / self.gland_level(scan)

    def tissue_correlation(self) -> float:
        """How T2 and ADC correlate in all but fat and bone, from -1 to 1. Both rise with a tissue's free water."""
        t2w, adc = self.scan(Scan.T2W), self.scan(Scan.ADC)
        tissue = (t2w > 0) & (adc > TISSUE_ADC * self.gland_level(Scan.ADC))
        return _correlation(t2w[tissue], adc[tissue])

    def edge_agreement(self) -> float:
        """How well the edges of T2 and ADC agree in and around the gland."""
        near = Region.of(self.gland | self.surroundings)
        t2w, adc = (edge_field(near.box.cut(self.scan(scan)))[near.mask] for scan in (Scan.T2W, Scan.ADC))
        return edge_agreement(t2w, adc)

    def texture_correlation(self, first: Scan, second: Scan) -> float:
        """How two scans' nodules and zones correlate inside the gland, from -1 to 1. It is 0 if one is missing."""
        return _correlation(self._texture(first), self._texture(second))

    def _texture(self, scan: Scan) -> Block:
        """The logarithm of the core's voxels less its local mean, which takes out a coil's shading."""
        core, level = Region.of(self.core), self.gland_level(scan)
        if np.isnan(level):
            return np.zeros(core.voxels, dtype=np.float32)
        logarithm = np.log(np.maximum(core.box.cut(self.scan(scan)) / level, 1 / 4)) * core.mask
        total = ndimage.gaussian_filter(logarithm, NODULE_PIXELS)
        weight = ndimage.gaussian_filter(core.mask, NODULE_PIXELS, output=np.float32)
        return logarithm[core.mask] - total[core.mask] / weight[core.mask]


def _correlation(first: Block, second: Block) -> float:
    if first.size < FEWEST_VOXELS or not (np.ptp(first) and np.ptp(second)):
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])


def _percentile(values: Block, percentile: float) -> float:
    """NaN for too few values to go by, so that no comparison with it holds."""
    return float(np.percentile(values, percentile)) if values.size >= FEWEST_VOXELS else np.nan
