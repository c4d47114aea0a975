"""The gland's own tissue, with its lesions and benign look-alikes."""

import torch
from torch import Tensor

from cspca.imaging.components import components
from cspca_training.simulation.anatomy import Anatomy, place_finding
from cspca_training.simulation.fields import smooth_noise, uniform
from cspca_training.simulation.findings import draw_findings
from cspca_training.simulation.painting import paint
from cspca_training.simulation.placing import Placed

LOOK_ALIKES = 1.5
"""The mean count in an exam, whether or not it has a lesion."""
LEAST_PERIPHERAL_SHARE = 0.4
"""A lesion with more of its voxels in the peripheral zone gets that zone's contrast."""
ML_PER_NODULE = 4
STROMA = (0.5, 1.1, 0.7)
"""T2, ADC and high-b of the capsule and the fibromuscular stroma, in the units of `pelvis.Material`."""
URETHRA = (1.7, 1.7, 0.75)


def paint_prostate(anatomy: Anatomy, surroundings: Tensor) -> Tensor:
    """The gland and its findings over `surroundings`. Both are (3, z, y, x) in `anatomy.box`."""
    inside = anatomy.gland_depth
    scans = torch.lerp(surroundings, _healthy(anatomy), (inside + 0.5).clamp(0, 1))
    levels = scans[:, inside > 0].median(dim=1).values[None]
    count = int(torch.poisson(torch.tensor(LOOK_ALIKES)))
    scans = scans.clamp(min=0.01)[None]
    for placed in [*(place_finding(anatomy, significant=False) for _ in range(count)), *_lesions(anatomy)]:
        scans = paint(scans, placed.depth, placed.findings, levels, spacing_mm=anatomy.grid.spacing[0])
    return scans[0]


def _lesions(anatomy: Anatomy) -> list[Placed]:
    """A contrast for each lesion of the mask, according to its zone."""
    placed = []
    for lesion in components(anatomy.lesions):
        peripheral = anatomy.peripheral.within(lesion.box)[lesion.mask].mean() > LEAST_PERIPHERAL_SHARE
        finding = draw_findings(torch.tensor([bool(peripheral)]), torch.tensor([True]))
        depth = anatomy.depth_of(lesion.within(anatomy.box))[None]
        placed.append(Placed(findings=finding, depth=depth, distance=-depth))
    return placed


def _healthy(anatomy: Anatomy) -> Tensor:
    """Glandular tissue is bright on T2 and ADC and dim on high-b, and stroma the reverse, so one field drives all."""
    shape, grid, inside = anatomy.box.shape, anatomy.grid, anatomy.gland_depth
    zone = anatomy.depth_of(anatomy.peripheral.within(anatomy.box))
    peripheral = (zone / 2 + 0.5).clamp(0, 1)
    _, y, x = anatomy.offsets.unbind(-1)
    central = 0.17 * smooth_noise(shape, grid, 5) + _nodules(anatomy) - 0.04
    outer = uniform(0.15, 0.7) + uniform(0.1, 0.22) * smooth_noise(shape, grid, (8, 8, 5))
    glandular = torch.lerp(central, outer, peripheral)
    t2 = torch.exp(glandular + 0.15 * smooth_noise(shape, grid, 1.8))
    adc = uniform(1.22, 1.4) * torch.exp(0.5 * glandular + 0.04 * smooth_noise(shape, grid, 4))
    scans = torch.stack([t2, adc, torch.exp(-0.5 * glandular + 0.07 * smooth_noise(shape, grid, 6))])

    capsule = uniform(0.3, 0.7) * torch.exp(-(inside**2))
    between_zones = uniform(0.3, 0.7) * torch.exp(-((zone + 0.7) ** 2))
    front = torch.sigmoid(uniform(2, 6) * torch.exp(-((x / 12) ** 2)) - inside) * torch.sigmoid(-y / 2 - 3)
    stroma = torch.maximum(torch.maximum(capsule, between_zones), front)
    urethra = uniform(0.3, 0.9) * torch.exp(-((x / 1.6) ** 2) - ((y + 1) / 3) ** 2)
    for values, share in ((STROMA, stroma), (URETHRA, urethra)):
        scans = torch.lerp(scans, torch.tensor(values).view(3, 1, 1, 1), share)
    return scans


def _nodules(anatomy: Anatomy) -> Tensor:
    """Hyperplastic nodules with dark rims, as a change in log T2. A larger gland has more."""
    field = torch.zeros(anatomy.box.shape)
    sites = anatomy.offsets[anatomy.gland_depth > 0]
    z, y, x = anatomy.offsets[:, :1, :1, 0], anatomy.offsets[:1, :, :1, 1], anatomy.offsets[:1, :1, :, 2]
    for site in sites[torch.randint(len(sites), (int(len(sites) * anatomy.grid.voxel_ml / ML_PER_NODULE),))]:
        inside = uniform(3, 9) - ((z - site[0]) ** 2 + (y - site[1]) ** 2 + (x - site[2]) ** 2).sqrt()
        field = torch.where(inside > 0, uniform(-0.25, 0.45), field) - 0.3 * (1 - inside.abs() / 1.2).clamp(min=0)
    return field
