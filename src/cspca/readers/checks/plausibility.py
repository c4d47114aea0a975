"""Whether scans are what they are given as, as far as that shows before the gland is found.

The checks look at the block around the T2's centre. T2 and high-b values have no unit, and vendors mask and scale
differently, so only the ADC is judged by its level, and a swap needs two signs that agree.
`pipeline.anatomy` does the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from cspca.imaging.geometry import Floats, Geometry, Mask
from cspca.imaging.resampling import resample
from cspca.imaging.scans import FINEST_DIFFUSION_MM
from cspca.imaging.working import slice_axis, working_grid
from cspca.pipeline.edges import edge_agreement, edge_field
from cspca.readers.checks.contrast import is_low_b
from cspca.readers.volumes.images import is_sheared, shear_reason

BLOCK_MM = (80.0, 80.0, 60.0)
BLOCK_SPACING = (2.0, 2.0, 3.0)
ADC_UNITS = {1.0: "10^-6 mm²/s", 1e3: "10^-3 mm²/s", 1e6: "mm²/s", 1e12: "m²/s"}
"""What to multiply an ADC map in each unit by, to get the first."""
ADC_LEVELS = (750.0, 4200.0)
"""The range of an ADC map's 90th percentile in the block, in 10⁻⁶ mm²/s: from dense tumour to free water."""
HIGHEST_FLOOR_ADC = 750.0
"""Fat and bone have next to no ADC, so the lowest hundredth of a true map is near 0."""
COARSEST_T2_MM = 1.5
SHORTEST_T2_MM = 45.0
"""Across its slices. PI-CAI's shortest spans 51 mm."""
LEAST_SIGNAL_SHARE = 0.02
FEWEST_GREYS = 7
"""PI-CAI's masks have up to six values. A calculated high b-value scan may have only a few dozen."""
MOST_NEGATIVE = 0.1
"""Magnitude scans have no negative values, but for the few that interpolation leaves."""
STEEPEST_TILT = 46.0
LEAST_SMOOTHNESS = 0.05
"""The correlation of voxels 4 mm apart. It is 0 in noise, and low where a vendor leaves noise for fat and bone."""
LEAST_COVERAGE = 0.85
"""The share of the ADC map's part of the block that the high b-value scan must cover too."""
LEAST_EDGE_AGREEMENT = 0.08
"""Of a high b-value scan with its ADC map: 0.7 in real exams, 0.1 in the noisiest simulated; another's, under 0.1."""


@dataclass(frozen=True, eq=False)
class Sample:
    """A scan and its values in the block, as (z, y, x). `label` is what a refusal calls it."""

    label: str
    image: sitk.Image
    t2w: Geometry
    values: NDArray[np.float32]

    @classmethod
    def of(cls, image: sitk.Image, *, label: str, t2w: Geometry) -> Self:
        block = _central_block(t2w, BLOCK_MM, BLOCK_SPACING)
        return cls(label, image, t2w, _finite(resample(image, block, nearest=True)))

    @property
    def geometry(self) -> Geometry:
        return Geometry.of(self.image)

    @property
    def pixel_mm(self) -> float:
        return float(np.delete(self.geometry.spacing, slice_axis(self.geometry)).mean())

    @cached_property
    def in_view(self) -> Mask:
        """The voxels of the block that the scan covers."""
        block = _central_block(self.t2w, BLOCK_MM, BLOCK_SPACING)
        return self.geometry.holds(block.to_patient(np.moveaxis(np.indices(block.shape), 0, -1)))

    @cached_property
    def level(self) -> float:
        """The 90th percentile of the positive values, which masking and a few stray voxels leave alone."""
        positive = self.values[self.values > 0]
        return float(np.percentile(positive, 90)) if positive.size else 0.0


def adc_factor(adc: Sample) -> float:
    """The factor of the unit that puts the map nearest to the ADC of tissue."""
    return min(ADC_UNITS, key=lambda factor: abs(np.log(max(adc.level, 1e-30) * factor / 1800)))


def is_axial(normal: Floats) -> bool:
    """Whether slices with this normal are nearer to axial than to sagittal or coronal, give or take a degree."""
    return bool(np.degrees(np.arctan2(np.abs(normal[:2]).max(), abs(normal[2]))) <= STEEPEST_TILT)


def plane_name(normal: Floats) -> str:
    return "axial" if is_axial(normal) else "sagittal" if abs(normal[0]) > abs(normal[1]) else "coronal"


def pair_doubts(t2w: Sample, adc: Sample) -> Iterator[str]:
    """Reasons to distrust a T2 and ADC, the most telling first."""
    normal = t2w.geometry.axes[:, slice_axis(t2w.geometry)]
    if not is_axial(normal):
        yield f"{t2w.label} is a {plane_name(normal)} scan: give the axial T2."
    faults = [*_faults(t2w), *_faults(adc)] or list(_repeats(t2w, adc))
    if faults:
        yield from faults
    elif _has_adc_level(t2w) and _is_diffusion(t2w, beside=adc):
        yield f"{t2w.label} looks like the ADC map and {adc.label} like the T2: swap them."
    elif t2w.pixel_mm > COARSEST_T2_MM:
        yield f"{t2w.label} has {t2w.pixel_mm:.1f} mm pixels, too coarse for a prostate T2: give the axial T2."
    elif _is_cut_short(t2w, beside=adc):
        yield f"{t2w.label} has too few slices to show a whole prostate, and the ADC map goes on: give the whole T2."
    elif _is_normalised(t2w):
        yield _normalised_reason(t2w)
    elif not _has_adc_level(adc):
        yield (
            f"{adc.label} has values near {adc.level:.3g}, which is no ADC in any usual unit: "
            "give the ADC map, not a high b-value or normalised scan."
        )
    elif np.percentile(adc.values[adc.in_view], 1) * adc_factor(adc) > HIGHEST_FLOOR_ADC:
        yield f"{adc.label} reads high even in fat and bone, as a map with an offset does: give the scanner's own."


def hbv_doubts(hbv: Sample, *, t2w: Sample, adc: Sample) -> Iterator[str]:
    """Reasons to leave a high b-value scan out, the most telling first."""
    faults = [*_faults(hbv), *_repeats(t2w, hbv), *_repeats(adc, hbv)]
    if faults:
        yield from faults
    elif hbv.in_view.sum() < LEAST_COVERAGE * adc.in_view.sum():
        yield f"{hbv.label} misses part of what the ADC map shows: give the scan of the same acquisition."
    elif _is_normalised(hbv):
        yield _normalised_reason(hbv)
    elif is_low_b(hbv.values, t2w=t2w.values, adc=adc.values):
        yield f"{hbv.label} shows fluid as bright, as a low b-value scan does: give one with b of 800 or more, or none."
    elif edge_agreement(*(edge_field(np.maximum(scan.values, 0)) for scan in (adc, hbv))) < LEAST_EDGE_AGREEMENT:
        yield f"{hbv.label} does not line up with the ADC map: give the scan of the same acquisition."


def _faults(scan: Sample) -> Iterator[str]:
    """What would make any scan useless, if anything does."""
    if is_sheared(scan.geometry.axes):
        yield shear_reason(scan.label)
    elif not scan.in_view.any():
        yield f"{scan.label} misses the middle of the T2: give scans of one exam, with true headers."
    elif (scan.values > 0).mean() < LEAST_SIGNAL_SHARE or scan.values.min() == scan.values.max():
        yield f"{scan.label} is blank where the gland should be: export it again."
    elif len(np.unique(scan.values)) < FEWEST_GREYS:
        yield f"{scan.label} has only a few different values, as a mask does: give the scan itself."
    elif _is_noise(scan):
        yield f"{scan.label} holds noise and no anatomy: export it again."


def _is_noise(scan: Sample) -> bool:
    """Whether voxels two steps apart are unrelated. One step may stay within a coarse pixel."""
    values = np.clip(scan.values, 0, 2 * scan.level) / scan.level
    both = scan.in_view[..., 2:] & scan.in_view[..., :-2]
    first, second = values[..., 2:][both], values[..., :-2][both]
    return bool(both.any() and np.mean((first - second) ** 2) > 2 * (1 - LEAST_SMOOTHNESS) * first.var())


def _is_cut_short(t2w: Sample, *, beside: Sample) -> bool:
    """Whether the T2 is what an interrupted export or scan leaves."""
    axes = working_grid(t2w.geometry).axes
    return bool(_extent(t2w.geometry, axes)[2] < min(SHORTEST_T2_MM, 2 / 3 * _extent(beside.geometry, axes)[2]))


def _is_normalised(scan: Sample) -> bool:
    return bool((scan.values < 0).mean() > MOST_NEGATIVE)


def _normalised_reason(scan: Sample) -> str:
    return f"{scan.label} has many negative values, as a normalised scan does: give it as the scanner wrote it."


def _repeats(first: Sample, second: Sample) -> Iterator[str]:
    if np.array_equal(first.values, second.values):
        yield f"{first.label} and {second.label} hold the same scan: give each scan its own file."


def _has_adc_level(scan: Sample) -> bool:
    """A normalised map can land on the level by chance, but it averages zero or ends at one."""
    if not ADC_LEVELS[0] <= scan.level * adc_factor(scan) <= ADC_LEVELS[1]:
        return False
    voxels = sitk.GetArrayViewFromImage(scan.image).ravel()
    some = np.nan_to_num(voxels[:: voxels.size // 20_000 | 1] / scan.level).clip(-4, 4)
    return bool(abs(some.mean()) > 0.1 * np.abs(some).mean() and voxels.max() != 1)


def _is_diffusion(scan: Sample, *, beside: Sample) -> bool:
    """Whether, of two scans, this is the diffusion scan and the other the T2.

    Diffusion has the coarser pixels. Once it is resampled onto the T2's, it is still the smoother scan, and the one
    in which the scanner blanked fat and air.
    """
    coarse, fine = sorted((scan, beside), key=lambda each: -each.pixel_mm)
    if coarse.pixel_mm > max(FINEST_DIFFUSION_MM, 1.25 * fine.pixel_mm):
        return coarse is scan
    holes, other_holes = scan.values == 0, beside.values == 0
    if (holes & ~other_holes).mean() > 0.08 and (other_holes & ~holes).mean() < 0.01:
        return True
    block = _central_block(scan.geometry, (60.0, 60.0, 15.0), (1.0, 1.0, 3.0))
    detail, other_detail = (_fine_detail(_finite(resample(each.image, block))) for each in (scan, beside))
    return detail < min(0.3, 0.5 * other_detail)


def _fine_detail(values: NDArray[np.float32]) -> float:
    """The typical curvature over 1 mm as a share of the typical change over 4 mm, which no scaling alters."""
    change = np.abs(values[..., 4:] - values[..., :-4])
    curvature = np.abs(np.diff(values, 2)[..., 1:-1])
    varied = change > 0
    return float(np.median(curvature[varied]) / np.median(change[varied])) if varied.any() else 0.0


def _central_block(t2w: Geometry, extent: tuple[float, ...], spacing: tuple[float, ...]) -> Geometry:
    """A grid with the T2's centre and tilt, no larger than the T2."""
    axes = working_grid(t2w).axes
    size = np.maximum(np.minimum(extent, _extent(t2w, axes) + 0.01) // spacing, 1).astype(int)
    return Geometry.about(t2w.centre, size=tuple(size.tolist()), spacing=spacing, axes=axes)


def _extent(scan: Geometry, axes: Floats) -> Floats:
    return np.abs(axes.T @ scan.axes) @ np.multiply(scan.size, scan.spacing)


def _finite(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.nan_to_num(values, posinf=0, neginf=0)
