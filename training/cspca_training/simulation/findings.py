"""Lesions and benign look-alikes: drawing them, their shapes, and painting them into scans.

Training calls this inside a CUDA graph, so it is batched torch with static shapes, the global random generator, no
branch on a tensor's value and no copy from the host. Lengths are in mm, and axes are (z, y, x).
"""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from cspca_training.simulation.fields import box_blurred
from cspca_training.simulation.priors import PRIORS, Normal

RADIUS_RANGE = (2.8, 16.0)
SMALL_SHARE = 0.25
"""The share of peripheral findings that are redrawn from the smaller half of real sizes."""
SIGNIFICANT_ADC_RANGE = (0.45, 1.1)
"""Patches beyond this range mostly missed their lesion, and an invisible lesion teaches nothing."""
FAINT_SHARE = 0.15
"""The share of findings that show less than half of their T2 contrast."""
UNRESTRICTED_SHARE = 0.35
"""The share of look-alikes that are dark on T2 but not bright on high-b, like scars and muscular stroma."""
SHAM_SHARE = 0.2
"""The share of look-alikes that are painted with next to no contrast. The rest are as radiologists mark them."""
WAVES = 5
GRAIN_MM = 4.0
"""The scale of a finding's mottling and of the raggedness of its margin."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Findings:
    """A batch of n findings. Fields are (n,) unless they say otherwise.

    Attributes:
        radii: (n, 3) half-axes before turning: across slices, short, long.
        angle: How far the long axis turns from x towards y, in radians.
        lean: (n, 2) how far the centre moves along the short and long axes for each mm of z.
        bend: Curvature into a crescent; positive moves the tips forward, as the peripheral zone does.
        waves: (n, WAVES, 5) lobes of the outline: wave vector, phase and amplitude.
        margin: The width of the transition to normal tissue.
        t2: The core's T2 over the gland's median.
        adc: The core's ADC in 10⁻³ mm²/s.
        b_value: How steeply high-b signal rises as ADC falls, in 10³ s/mm².
        signal: The core's signal without diffusion weighting, over the gland's.
        strength: (n, 3) how far each channel moves from the tissue's own level to the core's, from 0 to 1.
        mottle: The relative spread of values inside.
        diffusion_growth: How much further the finding reaches on ADC and high-b than on T2.
    """

    radii: Tensor
    angle: Tensor
    lean: Tensor
    bend: Tensor
    waves: Tensor
    margin: Tensor
    t2: Tensor
    adc: Tensor
    b_value: Tensor
    signal: Tensor
    strength: Tensor
    mottle: Tensor
    diffusion_growth: Tensor


def draw_findings(peripheral: Tensor, significant: Tensor) -> Findings:
    """Draw a finding for each element of two (n,) boolean tensors. Shape says nothing about significance."""
    count, device = len(peripheral), peripheral.device
    means, sds = _prior_table(device)[2 * peripheral.long() + significant.long()].unbind(-1)
    scores = torch.randn(count, 6, device=device).clamp(-2.2, 2.2)
    small, kind, faint, fade, margin, b_value, signal, mottle, growth, bend = torch.rand(10, count, device=device)
    scores[:, 0] = torch.where(peripheral & (small < SMALL_SHARE), -scores[:, 0].abs(), scores[:, 0])
    size, elongation, height, angle, log_adc, log_t2 = torch.addcmul(means, sds, scores).unbind(-1)

    across = size.clamp(*map(math.log, RADIUS_RANGE)) - height / 3
    radii = torch.stack([across + height, across - elongation / 2, across + elongation / 2], dim=1).exp()

    sham = ~significant & (kind < SHAM_SHARE)
    unrestricted = ~significant & (kind > 1 - UNRESTRICTED_SHARE)
    adc = torch.where(significant, log_adc.exp().clamp(*SIGNIFICANT_ADC_RANGE), log_adc.exp())
    t2 = torch.where(unrestricted, 0.45 + 0.35 * fade, log_t2.exp().clamp(max=1.05))
    t2_strength = torch.where(faint < FAINT_SHARE, 0.15 + 0.35 * fade, 1.0)
    strength = torch.stack([t2_strength, *[torch.ones_like(fade)] * 2], dim=1)
    return Findings(
        radii=radii,
        angle=angle,
        lean=0.25 * torch.randn(count, 2, device=device),
        bend=0.55 * bend - 0.15,
        waves=_draw_waves(count, device),
        margin=0.8 + 2.4 * margin.square(),
        t2=t2,
        adc=torch.where(unrestricted, 1.0 + 0.45 * mottle, adc),
        b_value=1.0 + 0.7 * b_value,
        signal=torch.where(unrestricted, 0.45 + 0.35 * signal, t2.pow(0.4) * (0.85 + 0.3 * signal)),
        strength=strength * torch.where(sham, 0.15 * fade, 1.0)[:, None],
        mottle=0.04 + 0.1 * mottle,
        diffusion_growth=1.5 * growth - 0.5,
    )


def depth(findings: Findings, offsets: Tensor) -> Tensor:
    """Roughly how far inside each finding its points are; negative outside.

    Args:
        offsets: (n, z, y, x, 3) positions relative to each finding's centre.
    """
    z, y, x = offsets.unbind(-1)
    cos, sin = _wide(findings.angle.cos()), _wide(findings.angle.sin())
    radii = _wide(findings.radii)
    along = (cos * x + sin * y - _wide(findings.lean[:, 1]) * z) / radii[:, 2]
    short = (cos * y - sin * x - _wide(findings.lean[:, 0]) * z) / radii[:, 1]
    unit = torch.stack([z / radii[:, 0], short + _wide(findings.bend) * along.square(), along], dim=1) + 1e-4
    reach = unit.square().sum(dim=1).sqrt()
    mm_per_unit = reach * (unit / radii).square().sum(dim=1).rsqrt()

    waves = findings.waves
    phases = torch.baddbmm(waves[..., 3:4], waves[..., :3], unit.flatten(2))
    lobes = (waves[..., 4:] * phases.sin()).sum(dim=1).view_as(reach)
    return (1 + lobes.clamp(-0.45, 0.45) - reach) * mm_per_unit


def paint(scans: Tensor, depth: Tensor, findings: Findings, gland_levels: Tensor, *, spacing_mm: float = 1.0) -> Tensor:
    """Scans with one finding painted into each. Voxels that are zero (out of view, or no such scan) stay zero.

    The finding replaces the tissue's local level, and keeps the scan's fine detail but for its strong edges.

    Args:
        scans: (n, 3, z, y, x) T2 in any unit, ADC in 10⁻³ mm²/s, and high-b in any unit.
        depth: (n, z, y, x) from `depth`, or any other signed distance.
        gland_levels: (n, 3) each channel's median in the gland.
        spacing_mm: The width of a pixel.
    """
    levels = _wide(gland_levels).clamp(min=1e-6)
    raggedness, shared, own = _grain(depth, spacing_mm).unbind(1)
    local = _blurred(scans, spacing_mm)
    cores = _cores(findings, levels, local, shared=shared, own=own)
    limit = 0.2 * levels
    inside = torch.lerp(local, cores, _wide(findings.strength)) + 0.9 * limit * torch.tanh((scans - local) / limit)

    steepness = 4 / _wide(findings.margin)
    edge = depth + 0.3 + 0.35 * raggedness
    t2_share = torch.sigmoid(steepness * edge)
    diffusion_share = _blurred(torch.sigmoid(steepness * (edge + _wide(findings.diffusion_growth))), spacing_mm)
    share = torch.stack([t2_share, diffusion_share, diffusion_share], dim=1)
    return torch.lerp(scans, torch.maximum(inside, 0.3 * scans), share) * (scans > 0)


def _cores(findings: Findings, levels: Tensor, local: Tensor, *, shared: Tensor, own: Tensor) -> Tensor:
    """Each channel's noiseless value inside. High-b follows from ADC by S = S₀ · exp(-b · ADC)."""
    mottle = _wide(findings.mottle)
    adc = _wide(findings.adc) * (1 + mottle * shared)
    t2 = levels[:, 0] * _wide(findings.t2) * (1 + mottle * (0.6 * shared + 0.8 * own))
    restriction = (levels[:, 1] - adc).clamp(max=0.8)
    high_b = levels[:, 2] * _wide(findings.signal) * torch.exp(_wide(findings.b_value) * restriction)
    t2 = torch.lerp(t2, local[:, 0], 0.08)  # Coil shading and the ghost of the tissue beneath.
    return torch.stack([torch.minimum(t2, 1.2 * local[:, 0]), torch.minimum(adc, local[:, 1]), high_b], dim=1)


def _draw_waves(count: int, device: torch.device) -> Tensor:
    vectors = 1.9 * torch.randn(count, WAVES, 3, device=device)
    phases = math.tau * torch.rand(count, WAVES, 1, device=device)
    amplitudes = (0.03 + 0.11 * torch.rand(count, 1, 1, device=device)).expand(count, WAVES, 1)
    return torch.cat([vectors, phases, amplitudes], dim=-1)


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


def _wide(values: Tensor) -> Tensor:
    """With three more axes, to broadcast over (z, y, x)."""
    return values[..., None, None, None]


@cache
def _prior_table(device: torch.device) -> Tensor:
    """Means and spreads as (2 · peripheral + significant, quantity, 2). The first call copies them to the device."""
    rows = [
        [shape.log_radius, shape.log_elongation, shape.log_height, Normal(0, shape.angle_sd), own.log_adc, own.log_t2]
        for zone in (PRIORS.transition, PRIORS.peripheral)
        for shape, own in ((zone.shape, zone.benign), (zone.shape, zone.significant))
    ]
    return torch.tensor([[[normal.mean, normal.sd] for normal in row] for row in rows], device=device)
