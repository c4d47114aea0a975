"""From an anatomy to the scans that a scanner would store."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from cspca.imaging.geometry import Box, Geometry
from cspca_training.simulation.anatomy import Anatomy
from cspca_training.simulation.fields import coordinates, regridded, smooth_noise, uniform
from cspca_training.simulation.pelvis import paint_pelvis
from cspca_training.simulation.prostate import paint_prostate
from cspca_training.simulation.styles import Style

PAINTING_MM = 1.0
PAINTED_B_VALUE = 1.4
GLAND_ADC = 1.3
DIFFUSION_FIELD_MM = (256, 176)
"""The most that the diffusion scans cover, as (y, x)."""
LARGEST_16_BIT = 4_000_000
"""A T2 with more voxels is stored in 8 bits, which halves the size of a cohort."""


@dataclass(frozen=True, eq=False)
class StoredScan:
    voxels: NDArray[Any]
    grid: Geometry


def scan_anatomy(anatomy: Anatomy, style: Style) -> dict[str, StoredScan]:
    """The T2 on the anatomy's grid and the diffusion scans on a coarser one, by the suffixes of their files."""
    coarse = anatomy.on(regridded(anatomy.grid, PAINTING_MM))
    tissue = paint_pelvis(coarse)
    tissue[:, *coarse.box.slices] = paint_prostate(coarse, tissue[:, *coarse.box.slices])
    sensitivity = _sensitivity(coarse, style)
    tissue[2] *= sensitivity
    return _diffusion(tissue[1:], coarse.grid, style) | {"t2w": _t2(tissue[0], sensitivity, anatomy.grid, style)}


def _sensitivity(anatomy: Anatomy, style: Style) -> Tensor:
    """The receive field (1, y, x), which is 1 at the gland's centre."""
    grid, centre = anatomy.grid, anatomy.gland.centroid
    _, y, x = coordinates(grid.shape, grid, centre=centre)
    rectum = anatomy.gland.box.shape[1] * grid.spacing[1] / 2 + 10
    field = torch.exp(style.shading * smooth_noise((1, *grid.shape[1:]), grid, 70))
    field *= 1 + style.coil_peak / (1 + ((y - rectum) ** 2 + x**2) / 25**2) ** 1.5
    return field / field[0, int(centre[1]), int(centre[2])]


def _t2(signal: Tensor, sensitivity: Tensor, grid: Geometry, style: Style) -> StoredScan:
    signal = signal.log().mul_(style.t2_contrast * uniform(0.9, 1.1)).exp_().mul_(sensitivity)
    for axis in (1, 2):
        signal.lerp_(signal.roll(1, axis).add_(signal.roll(-1, axis)).div_(2), style.t2_blur * 2 / 3)
    signal.add_(torch.randn_like(signal), alpha=style.t2_noise * uniform(0.75, 1.3)).abs_()
    deep = np.prod(grid.size) <= LARGEST_16_BIT
    signal *= style.t2_gain * uniform(0.75, 1.3) if deep else 255 / signal.flatten()[::101].quantile(0.999)
    voxels = np.empty(grid.shape, np.uint16 if deep else np.uint8)
    for stored, plane in zip(voxels, signal, strict=True):
        fine = functional.interpolate(plane[None, None], grid.shape[1:], mode="bicubic", antialias=True)
        stored[:] = fine[0, 0].clamp_(0, np.iinfo(voxels.dtype).max).numpy()
    return StoredScan(voxels, grid)


def _diffusion(tissue: Tensor, painted: Geometry, style: Style) -> dict[str, StoredScan]:
    """ADC and high-b scans. The ADC's noise grows as the unweighted signal falls, as that of a fitted one does."""
    whole = regridded(painted, style.diffusion_pixel_mm)
    field = np.divide(DIFFUSION_FIELD_MM, style.diffusion_pixel_mm).astype(int)
    box = Box.about((np.array(whole.shape) - 1) / 2, (whole.shape[0], *field)).clipped(whole.shape)
    grid = whole.within(box)
    sampled = functional.interpolate(tissue, whole.shape[1:], mode="bilinear", antialias=True)
    adc, high_b = _distorted(sampled[:, *box.slices], grid, style.misalignment_mm)

    noise = style.diffusion_noise * uniform(0.75, 1.3) * torch.randn(4, *grid.shape)
    unweighted = high_b * torch.exp(PAINTED_B_VALUE * (adc - GLAND_ADC))
    high_b = unweighted * torch.exp(-style.b_value * (adc.clamp(min=0.5) - GLAND_ADC)).where(adc > 0.5, 1.0)
    high_b = torch.hypot(high_b + noise[0], noise[1])
    adc = (adc + 0.6 * noise[2] / unweighted.clamp(0.14, 1)).abs() * style.adc_scale * uniform(0.96, 1.04)
    if style.adc_masked:
        adc *= unweighted + 0.4 * noise[3] > 0.12
    scans = {"adc": 1000 * adc.clamp(max=4.095), "hbv": high_b * style.high_b_gain * uniform(0.75, 1.3)}
    return {name: StoredScan(voxels.round().numpy().astype(np.uint16), grid) for name, voxels in scans.items()}


def _distorted(scans: Tensor, grid: Geometry, spread_mm: float) -> Tensor:
    """Scans (channels, z, y, x) moved as by the patient, and bent along y as by the field's inhomogeneity."""
    plane = (1, *grid.shape[1:])
    shifts = torch.randn(1, 1, 1, 2) * torch.tensor([0.5, 0.7]) + torch.zeros(*plane, 2)
    shifts[..., 1] += 0.7 * smooth_noise(plane, grid, 30)
    points = functional.affine_grid(torch.eye(2, 3)[None], [1, *plane], align_corners=False)
    points += 2 * spread_mm * shifts / torch.tensor(grid.size[:2]) / torch.tensor(grid.spacing[:2])
    moved = functional.grid_sample(scans.flatten(0, 1)[None], points, padding_mode="border", align_corners=False)
    return moved.view(scans.shape)
