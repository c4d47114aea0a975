"""What an exam is painted from: a gland, its peripheral zone and its lesions, either real or made up."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor

from cspca.errors import InputError
from cspca.imaging.components import largest_component
from cspca.imaging.geometry import NOTHING, Box, Geometry, Mask, Region, union
from cspca_training.labels.labelling import CaseLabels
from cspca_training.labels.masks import Drawing, in_view, read_lesion_mask, read_mask
from cspca_training.simulation.fields import coordinates, smooth_noise, uniform
from cspca_training.simulation.findings import Findings, depth, draw_findings
from cspca_training.simulation.priors import PRIORS

SIZE, SPACING = (384, 384, 21), (0.5, 0.5, 3.0)
"""PI-CAI's commonest T2 grid."""
SECOND_LESION_SHARE = 0.07
"""In PI-CAI, 29 of 425 positive cases have more than one lesion."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Anatomy:
    """Regions on one grid, whose axes point to the left, the back and the head."""

    grid: Geometry
    gland: Region
    peripheral: Region
    lesions: Region

    def on(self, grid: Geometry) -> "Anatomy":
        return Anatomy(
            grid=grid,
            gland=Drawing(self.gland, self.grid).resampled(grid),
            peripheral=Drawing(self.peripheral, self.grid).resampled(grid),
            lesions=in_view(Drawing(self.lesions, self.grid).on(grid), grid),
        )

    @cached_property
    def box(self) -> Box:
        """The gland and the lesions, with room for their margins."""
        return union([self.gland, self.lesions]).box.grown((1, 8, 8)).clipped(self.grid.shape)

    @cached_property
    def gland_depth(self) -> Tensor:
        return self.depth_of(self.gland.within(self.box))

    @cached_property
    def offsets(self) -> Tensor:
        """(z, y, x, 3) where the voxels of `box` are, in mm from the gland's centroid."""
        lines = coordinates(self.box.shape, self.grid, centre=self.gland.centroid - self.box.start)
        return torch.stack(torch.broadcast_tensors(*lines), dim=-1)

    def depth_of(self, mask: Mask) -> Tensor:
        """Each voxel's distance into a mask, in mm; negative outside."""
        if not mask.any():
            return torch.full(mask.shape, -math.inf)
        inside, outside = (ndimage.distance_transform_edt(part, self.grid.spacing[::-1]) for part in (mask, ~mask))
        return torch.from_numpy(inside - outside - np.where(mask, 0.5, -0.5) * self.grid.spacing[0]).float()


@dataclass(frozen=True, eq=False)
class Placed:
    """One finding, and its depth (1, z, y, x) in an anatomy's box."""

    finding: Findings
    depth: Tensor


def read_anatomy(labels: CaseLabels) -> Anatomy:
    """A real case's masks, on the grid of its gland mask. The zones stand in for a gland mask that is missing."""
    if labels.zone_mask is None:
        raise InputError("It has no zone mask: give a complete picai_labels checkout.")
    gland = read_mask(path := labels.gland_mask or labels.zone_mask)
    if not gland.region.voxels:
        raise InputError(f"{path} is empty: restore it, or remove the case's masks.")
    grid = gland.geometry
    return Anatomy(
        grid=grid,
        gland=largest_component(gland.region),
        peripheral=read_mask(labels.zone_mask, value=labels.peripheral_value).resampled(grid),
        lesions=NOTHING if labels.positive is False else read_lesion_mask(labels).on(grid),
    )


def draw_anatomy(*, positive: bool, volume_ml: float) -> Anatomy:
    """A made-up gland that tapers to its apex, a little off the centre of an oblique grid."""
    grid = _draw_grid()
    proportions = torch.tensor([1.0, 0.9, 1.12]) * (0.07 * torch.randn(3)).exp()
    radii = proportions * (1000 * volume_ml / (4 / 3 * math.pi * proportions.prod())) ** (1 / 3)
    centre = (np.array(grid.shape) - 1) / 2 + (torch.randn(3).clamp(-2, 2) * torch.tensor([0.7, 10, 4])).numpy()
    box = Box.about(centre, tuple((2.6 * radii.numpy() / grid.spacing[::-1]).astype(int))).clipped(grid.shape)
    lines = coordinates(box.shape, grid, centre=centre - box.start)
    z, y, x = (line / radius for line, radius in zip(lines, radii, strict=True))
    x = x / (1 + 0.15 * z + 0.12 * y)
    bumps = 0.04 * smooth_noise(box.shape, grid, 16)
    gland = x**2 + (y + 0.1 * torch.exp(-8 * x**2) * y.clamp(min=0)) ** 2 + z**2 + bumps < 1
    swell = min(0.9, 0.66 + volume_ml / 500)
    central = (x / swell) ** 2 + ((y + 0.3) / swell) ** 2 + ((z - 0.2) / 1.05) ** 2 + bumps < 1
    peripheral = gland & ~central & (y > -0.45)
    anatomy = Anatomy(
        grid=grid,
        gland=Region.of(gland.numpy(), box.start),
        peripheral=Region.of(peripheral.numpy(), box.start),
        lesions=NOTHING,
    )
    count = positive * (1 + (uniform() < SECOND_LESION_SHARE))
    masks = [(place_finding(anatomy, significant=True).depth[0] > 0).numpy() for _ in range(count)]
    return replace(anatomy, lesions=union(largest_component(Region.of(mask, anatomy.box.start)) for mask in masks))


def place_finding(anatomy: Anatomy, *, significant: bool) -> Placed:
    """Draw a finding in the gland: along the capsule if it is peripheral, and otherwise mostly at the front."""
    peripheral = uniform() < PRIORS.peripheral_share
    in_zone = torch.from_numpy(anatomy.peripheral.within(anatomy.box)) == peripheral
    forwardness = 1 if peripheral else torch.exp(-anatomy.offsets[..., 1] / 10)
    odds = (anatomy.gland_depth > 0) * (1e-4 + (in_zone & (anatomy.gland_depth > 1.5))) * forwardness
    centre = anatomy.offsets.view(-1, 3)[torch.multinomial(odds.flatten(), 1)[0]]
    finding = draw_findings(torch.tensor([peripheral]), torch.tensor([significant]))
    if peripheral:
        finding = replace(finding, angle=torch.atan2(-centre[2], centre[1]) + 0.3 * torch.randn(1))
    return Placed(finding, torch.minimum(depth(finding, (anatomy.offsets - centre)[None]), anatomy.gland_depth))


def _draw_grid() -> Geometry:
    axes = Rotation.from_euler("xz", [uniform(2, 30), uniform(-4, 4)], degrees=True).as_matrix()
    origin = 20 * torch.randn(3).numpy() - axes @ (np.multiply(SIZE, SPACING) / 2)
    return Geometry(SIZE, SPACING, tuple(origin.tolist()), tuple(axes.ravel().tolist()))
