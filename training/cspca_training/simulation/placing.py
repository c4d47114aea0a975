"""Where findings lie in a gland. Training's insertion and the simulated cohorts both place them here.

Like `findings`, it is batched torch with static shapes. Lengths are in mm, and axes are (z, y, x).
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cspca_training.simulation.fields import box_blurred
from cspca_training.simulation.findings import Findings, depth, draw_findings
from cspca_training.simulation.priors import PRIORS

FRONT_MM, FRONT_SOFTNESS_MM, BACK_ODDS = 6.0, 2.0, 0.25
"""Outside the peripheral zone, findings lie mostly this far or more in front of the middle of the gland."""
WRONG_ZONE_ODDS = 1e-3
"""It gives a finding a place even where the gland has none of its zone."""
CAPSULE_ANGLE_SD = 0.3
"""How far a peripheral finding turns from lying along the capsule, in radians."""
OFF_CENTRE = 0.8
"""A single slice cuts its finding up to this share of the way from the centre to the top or bottom."""
CAPSULE_BLUR_MM, CAPSULE_SLOPE_MM, CAPSULE_LEVEL = 2.0, 8.0, 0.3
"""The blurred gland mask rises across the capsule like a distance. At this level findings may bulge a millimetre."""
NOWHERE = -100.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Placed:
    """One finding in each of n glands.

    Attributes:
        depth: (n, z, y, x), how far inside the finding each voxel is; negative outside. It is confined to the gland.
        distance: The opposite of that depth, before it was confined.
    """

    findings: Findings
    depth: Tensor
    distance: Tensor


def place_findings(
    gland: Tensor, peripheral_zone: Tensor, *, significant: bool, spacing: tuple[float, ...], through: slice
) -> Placed:
    """Draw a finding in each gland: along the capsule if it is peripheral, and otherwise mostly at the front.

    Args:
        gland: (n, z, y, x) masks. One that is empty in the slices `through` gets no finding.
        peripheral_zone: The same for that zone.
        significant: Whether they are lesions, or benign findings.
        spacing: The voxel size, as (x, y, z).
        through: The slices in which the findings are centred.
    """
    count, device = len(gland), gland.device
    axes = [
        torch.arange(length, device=device) * step for length, step in zip(gland.shape[1:], spacing[::-1], strict=True)
    ]
    positions = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)
    is_peripheral = torch.rand(count, device=device) < PRIORS.peripheral_share
    findings = draw_findings(is_peripheral, torch.full_like(is_peripheral, significant))

    room, places = gland[:, through].flatten(1).float(), positions[through].flatten(0, 2)
    gland_centre = room @ places / room.sum(dim=1, keepdim=True).clamp(min=1)
    in_zone = peripheral_zone[:, through].flatten(1)
    forwardness = torch.sigmoid((gland_centre[:, 1:2] - places[:, 1] - FRONT_MM) / FRONT_SOFTNESS_MM) + BACK_ODDS
    odds = room * (WRONG_ZONE_ODDS + torch.where(is_peripheral[:, None], in_zone, ~in_zone * forwardness))
    centre = places[_draw_index(odds)]

    outward = centre - gland_centre
    along_capsule = torch.atan2(-outward[:, 2], outward[:, 1]) + CAPSULE_ANGLE_SD * torch.randn_like(findings.angle)
    findings = replace(findings, angle=torch.where(is_peripheral, along_capsule, findings.angle))
    if len(positions[through]) == 1:
        centre[:, 0] += findings.radii[:, 0] * torch.empty_like(findings.angle).uniform_(-OFF_CENTRE, OFF_CENTRE)

    has_room = room.sum(dim=1).view(count, 1, 1, 1) > 0
    unconfined = torch.where(has_room, depth(findings, positions - centre.view(count, 1, 1, 1, 3)), NOWHERE)
    confined = torch.minimum(unconfined, _gland_depth(gland, spacing[0]))
    return Placed(findings=findings, depth=confined, distance=-unconfined)


def _draw_index(odds: Tensor) -> Tensor:
    """One column of each row of (n, choices), in proportion to its odds. `multinomial` would wait for the device."""
    cumulative = odds.cumsum(dim=1)
    drawn = (1 - torch.rand_like(cumulative[:, :1])) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, drawn)[:, 0].clamp(max=odds.shape[1] - 1)


def _gland_depth(gland: Tensor, pixel_mm: float) -> Tensor:
    blurred = box_blurred(gland.float(), round(CAPSULE_BLUR_MM / pixel_mm))
    return torch.where(blurred > 0, CAPSULE_SLOPE_MM * (blurred - CAPSULE_LEVEL), NOWHERE)
