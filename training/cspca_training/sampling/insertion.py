"""Simulated lesions and benign look-alikes, painted into real lesion-free glands and scribbled like real ones."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from cspca.imaging.scans import Scan
from cspca.imaging.working import SPACING, Tissue
from cspca_training.labels import classes as marks
from cspca_training.labels.scribbles import valid_circles, within_reach
from cspca_training.sampling.samples import Samples, chance, uniform
from cspca_training.simulation.findings import PRIORS, Findings, depth, draw_findings, paint

SMALLEST_SCRIBBLED_AREA = 6
"""A reader would not mark fewer pixels than this. Such a slice becomes unknown."""
CLEARANCE_MM = 14
NOWHERE = -100.0


@dataclass(frozen=True)
class Placed:
    findings: Findings
    depth: Tensor


def insert_findings(
    samples: Samples, *, lesion_chance: float, look_alike_chance: float, scribble: bool, beside_scribbles: bool
) -> Samples:
    """Give each slice of lesion-free gland a look-alike and a lesion, each with its chance.

    With `beside_scribbles`, the gland well away from a real scribble counts as lesion-free too.
    """
    free = samples.absent[:, Tissue.LESION]
    if beside_scribbles:
        scribbles = samples.flags[:, 0] & marks.LABEL == marks.LESION
        near = within_reach(scribbles, CLEARANCE_MM)[:, None]
        samples = replace(samples, flags=torch.where(near, samples.flags & marks.LABEL, samples.flags))
        free = free | scribbles.flatten(1).any(dim=1)
    count, flags = len(samples.flags), samples.flags[:, 0]
    gland = flags & marks.HOST > 0
    with_adc = gland & (samples.scans[:, Scan.ADC.channel, 0] > 0)
    free = free & (with_adc.sum(dim=(1, 2)) > 0.8 * gland.sum(dim=(1, 2)))
    with_lesion = free & chance(lesion_chance, (count,), flags)
    look_alikes = place(samples, free & chance(look_alike_chance, (count,), flags), significant=False)
    lesions = place(samples, with_lesion, significant=True)
    scans = samples.scans
    for placed in (look_alikes, lesions):
        scans = paint(scans, placed.depth, placed.findings, samples.gland_levels)

    inside = lesions.depth[:, 0] > 0
    inside &= inside.sum(dim=(1, 2), keepdim=True) >= SMALLEST_SCRIBBLED_AREA
    marked = valid_circles(inside) if scribble else inside
    flags = torch.where(lesions.depth[:, 0] > 0, flags & (0xFF ^ marks.NOT_LESION), flags)
    absent = samples.absent.clone()
    absent[:, Tissue.LESION] &= ~with_lesion
    return replace(samples, scans=scans, flags=flags.masked_fill(marked, marks.LESION)[:, None], absent=absent)


def place(samples: Samples, chosen: Tensor, *, significant: bool) -> Placed:
    """A finding through the middle slice of each chosen sample, placed as real ones are and confined to the gland."""
    count, slices, height, width = samples.flags.shape
    gland = samples.flags & marks.HOST > 0
    in_gland, in_zone = gland[:, slices // 2], samples.flags[:, slices // 2] & marks.PERIPHERAL > 0
    z, y, x = (torch.arange(length, dtype=torch.float32, device=gland.device) for length in (slices, height, width))
    pixels = torch.stack(torch.meshgrid(y, x, indexing="ij"), dim=-1)
    gland_centre = (in_gland[..., None] * pixels).sum(dim=(1, 2)) / in_gland.sum(dim=(1, 2))[:, None].clamp(min=1)

    peripheral = chance(PRIORS.peripheral_share, (count,), gland)
    # Most significant lesions outside the peripheral zone lie at the front.
    forward = torch.sigmoid((gland_centre[:, :1, None] - y[:, None] - 6) / 2) + 0.25
    weights = in_gland * (1e-3 + torch.where(peripheral[:, None, None], in_zone, ~in_zone * forward))
    centre = pixels.flatten(0, 1)[(weights / torch.empty_like(weights).exponential_()).flatten(1).argmax(dim=1)]

    findings = draw_findings(peripheral, torch.full_like(peripheral, significant))
    outward = centre - gland_centre
    along_capsule = torch.atan2(-outward[:, 1], outward[:, 0]) + 0.3 * torch.randn_like(findings.angle)
    findings = replace(findings, angle=torch.where(peripheral, along_capsule, findings.angle))
    across = (z - slices // 2) * SPACING[2] + findings.radii[:, :1] * uniform(-0.8, 0.8, (count, 1), gland)
    in_plane = (pixels - centre[:, None, None])[:, None].expand(-1, slices, -1, -1, -1)
    offsets = torch.cat([across[..., None, None, None].expand(-1, -1, height, width, 1), in_plane], dim=-1)

    # The blurred mask rises across the capsule like a distance. Lesions may bulge a millimetre beyond it.
    blurred = functional.avg_pool2d(gland.float(), 5, stride=1, padding=2)
    confined = torch.minimum(depth(findings, offsets), torch.where(blurred > 0, 8 * (blurred - 0.3), NOWHERE))
    return Placed(findings, confined.masked_fill(~chosen[:, None, None, None], NOWHERE))
