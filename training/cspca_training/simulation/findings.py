"""Lesions and benign look-alikes: drawing their contrasts and shapes.

Training calls this inside a CUDA graph, so it is batched torch with static shapes, the global random generator, no
branch on a tensor's value and no copy from the host. Lengths are in mm, and axes are (z, y, x).
"""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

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
INVISIBLE_SHARE = 0.2
"""The share of look-alikes that are painted with next to no contrast. The rest are as radiologists mark them."""
WAVES = 5

# These are chosen by eye, as ranges to draw from.
FAINT_STRENGTH, INVISIBLE_STRENGTH = (0.15, 0.5), (0.0, 0.15)
SCAR_T2, SCAR_ADC, SCAR_SIGNAL = (0.45, 0.8), (1.0, 1.45), (0.45, 0.8)
BEND, MARGIN_MM, MOTTLE, DIFFUSION_GROWTH_MM = (-0.15, 0.4), (0.8, 3.2), (0.04, 0.14), (-0.5, 1.0)
B_VALUE, SIGNAL_GAIN, WAVE_AMPLITUDE = (1.0, 1.7), (0.85, 1.15), (0.03, 0.14)
LEAN_SD, WAVE_NUMBER_SD, LARGEST_LOBE = 0.25, 1.9, 0.45
LARGEST_Z_SCORE, BRIGHTEST_T2 = 2.2, 1.05
SIGNAL_POWER = 0.4
"""A finding's unweighted signal follows its T2 to this power."""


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
    scores = torch.randn(count, 6, device=device).clamp(-LARGEST_Z_SCORE, LARGEST_Z_SCORE)
    small, kind, faint, fade, margin, b_value, signal, mottle, growth, bend = torch.rand(10, count, device=device)
    scores[:, 0] = torch.where(peripheral & (small < SMALL_SHARE), -scores[:, 0].abs(), scores[:, 0])
    size, elongation, height, angle, log_adc, log_t2 = torch.addcmul(means, sds, scores).unbind(-1)

    across = size.clamp(*map(math.log, RADIUS_RANGE)) - height / 3
    radii = torch.stack([across + height, across - elongation / 2, across + elongation / 2], dim=1).exp()

    invisible = ~significant & (kind < INVISIBLE_SHARE)
    unrestricted = ~significant & (kind > 1 - UNRESTRICTED_SHARE)
    adc = torch.where(significant, log_adc.exp().clamp(*SIGNIFICANT_ADC_RANGE), log_adc.exp())
    t2 = torch.where(unrestricted, _within(SCAR_T2, fade), log_t2.exp().clamp(max=BRIGHTEST_T2))
    t2_strength = torch.where(faint < FAINT_SHARE, _within(FAINT_STRENGTH, fade), 1.0)
    strength = torch.stack([t2_strength, *[torch.ones_like(fade)] * 2], dim=1)
    return Findings(
        radii=radii,
        angle=angle,
        lean=LEAN_SD * torch.randn(count, 2, device=device),
        bend=_within(BEND, bend),
        waves=_draw_waves(count, device),
        margin=_within(MARGIN_MM, margin.square()),
        t2=t2,
        adc=torch.where(unrestricted, _within(SCAR_ADC, mottle), adc),
        b_value=_within(B_VALUE, b_value),
        signal=torch.where(
            unrestricted, _within(SCAR_SIGNAL, signal), t2.pow(SIGNAL_POWER) * _within(SIGNAL_GAIN, signal)
        ),
        strength=strength * torch.where(invisible, _within(INVISIBLE_STRENGTH, fade), 1.0)[:, None],
        mottle=_within(MOTTLE, mottle),
        diffusion_growth=_within(DIFFUSION_GROWTH_MM, growth),
    )


def depth(findings: Findings, offsets: Tensor) -> Tensor:
    """Roughly how far inside each finding its points are; negative outside.

    Args:
        offsets: (n, z, y, x, 3) positions relative to each finding's centre.
    """
    z, y, x = offsets.unbind(-1)
    cos, sin = per_voxel(findings.angle.cos()), per_voxel(findings.angle.sin())
    radii = per_voxel(findings.radii)
    along = (cos * x + sin * y - per_voxel(findings.lean[:, 1]) * z) / radii[:, 2]
    short = (cos * y - sin * x - per_voxel(findings.lean[:, 0]) * z) / radii[:, 1]
    unit = torch.stack([z / radii[:, 0], short + per_voxel(findings.bend) * along.square(), along], dim=1) + 1e-4
    reach = unit.square().sum(dim=1).sqrt()
    mm_per_unit = reach * (unit / radii).square().sum(dim=1).rsqrt()

    waves = findings.waves
    phases = torch.baddbmm(waves[..., 3:4], waves[..., :3], unit.flatten(2))
    lobes = (waves[..., 4:] * phases.sin()).sum(dim=1).view_as(reach)
    return (1 + lobes.clamp(-LARGEST_LOBE, LARGEST_LOBE) - reach) * mm_per_unit


def _draw_waves(count: int, device: torch.device) -> Tensor:
    vectors = WAVE_NUMBER_SD * torch.randn(count, WAVES, 3, device=device)
    phases = math.tau * torch.rand(count, WAVES, 1, device=device)
    amplitudes = _within(WAVE_AMPLITUDE, torch.rand(count, 1, 1, device=device)).expand(count, WAVES, 1)
    return torch.cat([vectors, phases, amplitudes], dim=-1)


def _within(limits: tuple[float, float], shares: Tensor) -> Tensor:
    """Numbers from 0 to 1, stretched over a range."""
    low, high = limits
    return low + (high - low) * shares


def per_voxel(values: Tensor) -> Tensor:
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
