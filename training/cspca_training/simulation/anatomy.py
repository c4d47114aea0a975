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
from cspca_training.labels.drawing import Drawing
from cspca_training.labels.grids import in_view
from cspca_training.labels.labelling import CaseLabels
from cspca_training.labels.masks import read_lesion_mask, read_mask
from cspca_training.simulation.fields import coordinates, smooth_noise, uniform
from cspca_training.simulation.placing import Placed, place_findings

SIZE, SPACING = (384, 384, 21), (0.5, 0.5, 3.0)
"""PI-CAI's commonest T2 grid."""
SECOND_LESION_SHARE = 0.07
"""In PI-CAI, 29 of 425 positive cases have more than one lesion."""
GLAND_PROPORTIONS, PROPORTION_SD = (1.0, 0.9, 1.12), 0.07
OFF_CENTRE_SD = (0.7, 10.0, 4.0)
"""Of a made-up gland from the middle of its grid, in voxels (z, y, x)."""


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


def read_anatomy(labels: CaseLabels) -> Anatomy:
    """A real case's masks, on the grid of its gland mask. The zones stand in for a gland mask that is missing."""
    if labels.zone_mask is None:
        raise InputError("It has no zone mask: give a complete picai_labels checkout.")
    path = labels.gland_mask or labels.zone_mask
    gland = read_mask(path)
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
    """A made-up gland, with a lesion or two if it is positive."""
    anatomy = _draw_healthy_anatomy(volume_ml)
    if not positive:
        return anatomy
    lesions = []
    for _ in range(2 if uniform() < SECOND_LESION_SHARE else 1):
        inside = place_finding(anatomy, significant=True).depth[0].numpy() > 0
        lesions.append(largest_component(Region.of(inside & anatomy.gland.within(anatomy.box), anatomy.box.start)))
    return replace(anatomy, lesions=union(lesions))


def place_finding(anatomy: Anatomy, *, significant: bool) -> Placed:
    """One finding in the gland, in the anatomy's box."""
    gland, zone = (torch.from_numpy(region.within(anatomy.box))[None] for region in (anatomy.gland, anatomy.peripheral))
    return place_findings(gland, zone, significant=significant, spacing=anatomy.grid.spacing, through=slice(None))


def _draw_healthy_anatomy(volume_ml: float) -> Anatomy:
    """A bumpy ellipsoid that tapers to its apex, a little off the centre of an oblique grid."""
    grid = _draw_grid()
    proportions = torch.tensor(GLAND_PROPORTIONS) * (PROPORTION_SD * torch.randn(3)).exp()
    radii = proportions * (1000 * volume_ml / (4 / 3 * math.pi * proportions.prod())) ** (1 / 3)
    off_centre = torch.randn(3).clamp(-2, 2) * torch.tensor(OFF_CENTRE_SD)
    centre = (np.array(grid.shape) - 1) / 2 + off_centre.numpy()
    box = Box.about(centre, tuple((2.6 * radii.numpy() / grid.spacing[::-1]).astype(int))).clipped(grid.shape)
    lines = coordinates(box.shape, grid, centre=centre - box.start)
    z, y, x = (line / radius for line, radius in zip(lines, radii, strict=True))

    taper = 1 + 0.15 * z + 0.12 * y
    x = x / taper
    midline_groove = 0.1 * torch.exp(-8 * x**2) * y.clamp(min=0)
    bumps = 0.04 * smooth_noise(box.shape, grid, 16)
    gland = x**2 + (y + midline_groove) ** 2 + z**2 + bumps < 1
    transition_width = min(0.9, 0.66 + volume_ml / 500)
    transition = (x / transition_width) ** 2 + ((y + 0.3) / transition_width) ** 2 + ((z - 0.2) / 1.05) ** 2 + bumps < 1
    anterior = y <= -0.45
    return Anatomy(
        grid=grid,
        gland=Region.of(gland.numpy(), box.start),
        peripheral=Region.of((gland & ~transition & ~anterior).numpy(), box.start),
        lesions=NOTHING,
    )


def _draw_grid() -> Geometry:
    axes = Rotation.from_euler("xz", [uniform(2, 30), uniform(-4, 4)], degrees=True).as_matrix()
    origin = 20 * torch.randn(3).numpy() - axes @ (np.multiply(SIZE, SPACING) / 2)
    return Geometry(SIZE, SPACING, tuple(origin.tolist()), tuple(axes.ravel().tolist()))
