"""Painting findings into scans. Like `findings`, it is batched torch with static shapes."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from cspca_training.simulation.fields import box_blurred
from cspca_training.simulation.findings import Findings, per_voxel

GRAIN_MM = 4.0
"""The scale of a finding's mottling and of the raggedness of its margin."""
KEPT_DETAIL, DETAIL_LIMIT = 0.9, 0.2
"""How much of the scan's fine detail stays inside a finding, and its soft limit as a share of the gland's level."""
DARKEST_SHARE = 0.3
"""Painting leaves each voxel at least this share of its value."""
EDGE_OFFSET_MM, RAGGEDNESS_MM = 0.3, 0.35
MOTTLE_CORRELATION = 0.6
"""Between the mottling of the T2 and that of the ADC."""
T2_SHOW_THROUGH = 0.08
"""The share of the tissue beneath that stays in the core, which carries the coil's shading."""
MOST_T2_BRIGHTENING, MOST_RESTRICTION = 1.2, 0.8


def paint(scans: Tensor, depth: Tensor, findings: Findings, gland_levels: Tensor, *, spacing_mm: float = 1.0) -> Tensor:
    """Scans with one finding painted into each. Voxels that are zero (out of view, or no such scan) stay zero.

    The finding replaces the tissue's local level, and keeps the scan's fine detail but for its strong edges.

    Args:
        scans: (n, 3, z, y, x) T2 in any unit, ADC in 10⁻³ mm²/s, and high-b in any unit.
        depth: (n, z, y, x) from `depth`, or any other signed distance.
        gland_levels: (n, 3) each channel's median in the gland.
        spacing_mm: The width of a pixel.
    """
    levels = per_voxel(gland_levels).clamp(min=1e-6)
    raggedness, shared, own = _grain(depth, spacing_mm).unbind(1)
    local = _blurred(scans, spacing_mm)
    cores = _cores(findings, levels, local, shared=shared, own=own)
    limit = DETAIL_LIMIT * levels
    inside = torch.lerp(local, cores, per_voxel(findings.strength)) + KEPT_DETAIL * limit * torch.tanh(
        (scans - local) / limit
    )

    steepness = 4 / per_voxel(findings.margin)
    edge = depth + EDGE_OFFSET_MM + RAGGEDNESS_MM * raggedness
    t2_share = torch.sigmoid(steepness * edge)
    diffusion_share = _blurred(torch.sigmoid(steepness * (edge + per_voxel(findings.diffusion_growth))), spacing_mm)
    share = torch.stack([t2_share, diffusion_share, diffusion_share], dim=1)
    return torch.lerp(scans, torch.maximum(inside, DARKEST_SHARE * scans), share) * (scans > 0)


def _cores(findings: Findings, levels: Tensor, local: Tensor, *, shared: Tensor, own: Tensor) -> Tensor:
    """Each channel's noiseless value inside. High-b follows from ADC by S = S₀ · exp(-b · ADC)."""
    mottle = per_voxel(findings.mottle)
    adc = per_voxel(findings.adc) * (1 + mottle * shared)
    t2 = (
        levels[:, 0]
        * per_voxel(findings.t2)
        * (1 + mottle * (MOTTLE_CORRELATION * shared + math.sqrt(1 - MOTTLE_CORRELATION**2) * own))
    )
    restriction = (levels[:, 1] - adc).clamp(max=MOST_RESTRICTION)
    high_b = levels[:, 2] * per_voxel(findings.signal) * torch.exp(per_voxel(findings.b_value) * restriction)
    t2 = torch.lerp(t2, local[:, 0], T2_SHOW_THROUGH)
    return torch.stack(
        [torch.minimum(t2, MOST_T2_BRIGHTENING * local[:, 0]), torch.minimum(adc, local[:, 1]), high_b], dim=1
    )


def _grain(like: Tensor, spacing_mm: float) -> Tensor:
    """Three smooth random fields with a spread of about 1, as (n, 3, z, y, x)."""
    count, slices, *plane = like.shape
    knots = [2 + int(length * spacing_mm / GRAIN_MM) for length in plane]
    noise = torch.randn(count, 3 * slices, *knots, device=like.device).clamp(-2, 2)
    return 1.5 * functional.interpolate(noise, plane, mode="bilinear").view(count, 3, slices, *plane)


def _blurred(volumes: Tensor, spacing_mm: float) -> Tensor:
    """Slices at the resolution of a diffusion scan: two box filters, close to a Gaussian of 1.15 mm."""
    reach = round(1 / spacing_mm)
    return box_blurred(box_blurred(volumes, reach), reach)
