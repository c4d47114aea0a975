"""The pelvis around the gland: a few dozen ellipsoids, bent and textured, that make room for the gland's size."""

from dataclasses import dataclass
from enum import Enum

import torch
from torch import Tensor

from cspca_training.simulation.anatomy import Anatomy
from cspca_training.simulation.fields import coordinates, smooth_noise, uniform

Triple = tuple[float, float, float]
LONG = 300.0
"""The half-length of something that runs through every slice."""


class Material(Enum):
    """T2 and high-b over the gland's medians, ADC in 10⁻³ mm²/s, and the relative strength of the T2's texture.

    The values are set by eye from 3 T exams. Fat is suppressed on diffusion scans, so it has next to no signal there.
    """

    FAT = (2.3, 0.0, 0.2, 0.1)
    AIR = (0.03, 0.0, 0.02, 0.1)
    MUSCLE = (0.3, 0.8, 0.4, 0.36)
    GLUTEUS = (0.42, 1.15, 0.4, 0.5)
    CORTEX = (0.15, 0.0, 0.1, 0.2)
    MARROW = (1.5, 0.0, 0.2, 0.17)
    VESSEL = (0.2, 0.4, 0.25, 0.3)
    PLEXUS = (1.55, 1.0, 0.22, 0.4)
    WALL = (0.45, 1.2, 0.55, 0.22)
    MUCOSA = (0.75, 1.1, 0.7, 0.35)
    GAS = (0.15, 0.0, 0.1, 0.6)
    URINE = (2.6, 2.9, 0.3, 0.02)
    VESICLE = (1.3, 1.6, 0.7, 0.45)


@dataclass(frozen=True)
class _Organ:
    """An ellipsoid with a mirror image, in mm from the gland's centre as (z, y, x).

    Attributes:
        skin: A layer of `skin_mm` around it.
        rise: How far it moves backwards for each mm towards the head.
        flare: How far it moves outwards for each mm backwards.
    """

    tissue: Material
    centre: Triple
    radii: Triple
    skin: Material = Material.FAT
    skin_mm: float = 0.0
    rise: float = 0.0
    flare: float = 0.0


def paint_pelvis(anatomy: Anatomy) -> Tensor:
    """(3, z, y, x) T2, ADC and high-b of everything but the gland, in the units of `Material`."""
    grid = anatomy.grid
    values = torch.tensor([tissue.value for tissue in Material]).T * (0.06 * torch.randn(4, len(Material))).exp()
    labels = _bent(_labels(anatomy), anatomy).flatten()
    scans = values.index_select(1, labels).view(4, *grid.shape)
    fibres = smooth_noise(grid.shape, grid, (9, 2.2, 3.5))
    patches = smooth_noise(grid.shape, grid, 7)
    strands = torch.threshold(0.35 - patches.abs(), 0, 0).mul_(fibres.clamp(0, 1)).mul_(scans[3].clamp(max=0.1))
    scans[0] *= torch.exp_(scans[3] * torch.add(0.8 * fibres, patches, alpha=0.45)).mul_(1 - 11 * strands)
    scans[1:3] *= 1 + 0.4 * scans[3] * patches.clamp_(-2, 2)
    return scans[:3]


def _labels(anatomy: Anatomy) -> Tensor:
    grid, box = anatomy.grid, anatomy.gland.box
    middle = [start + (length - 1) / 2 for start, length in zip(box.start, box.shape, strict=True)]
    z, y, x = coordinates(grid.shape, grid, centre=middle)
    height, depth, width = (length * step / 2 for length, step in zip(box.shape, grid.spacing[::-1], strict=True))
    numbers = {tissue: number for number, tissue in enumerate(Material)}
    labels = torch.full(grid.shape, numbers[Material.AIR], dtype=torch.uint8)
    for organ in [*_frame(max(width - 27, 0)), *_neighbours(height, depth, width)]:
        centre, radii = torch.tensor(organ.centre), torch.tensor(organ.radii) * (0.06 * torch.randn(3)).exp()
        up = z - centre[0]
        back = y - centre[1] - organ.rise * up
        out = (x.abs() - centre[2] - organ.flare * (y - centre[1])).square()
        skin = [(organ.skin, radii + organ.skin_mm)] if organ.skin_mm else []
        for tissue, reach in [*skin, (organ.tissue, radii)]:
            room = (1 - (up / reach[0]) ** 2 - (back / reach[1]) ** 2) * reach[2] ** 2
            labels.numpy()[out.numpy() < room.numpy()] = numbers[tissue]
    return labels


def _frame(spread: float) -> list[_Organ]:
    """Muscles and bones, each drawn over those before it. A wide gland moves them `spread` mm outwards."""
    side, hip, pubis = uniform(39, 46) + spread, uniform(-8, 14), uniform(-30, -14)
    return [
        _Organ(Material.FAT, (0, 10, 0), (2 * LONG, uniform(105, 130), 185)),
        _Organ(Material.GLUTEUS, (0, uniform(78, 90), 72), (LONG, 23, 64), rise=0.1),
        _Organ(Material.GLUTEUS, (0, 10, 138), (LONG, 62, 24)),
        _Organ(Material.MUSCLE, (0, -47, side + 48), (LONG, 19, 24)),  # iliopsoas
        _Organ(Material.MUSCLE, (40, -84, 17), (50, 9, 20), rise=-0.2),  # rectus abdominis
        _Organ(Material.MUSCLE, (pubis - 12, -38, side), (42, 27, 29), flare=0.5),  # adductors
        _Organ(Material.VESSEL, (0, -62, side + 14), (LONG, 6, 6)),
        _Organ(Material.VESSEL, (0, -70, side + 26), (LONG, 5, 5)),
        _Organ(Material.MUSCLE, (0, 54, side + 40), (40, 8, 36), flare=-1),  # gemelli
        _Organ(Material.MUSCLE, (-6, 13, side), (56, 40, 11), flare=0.2),  # obturator internus
        _Organ(Material.MARROW, (0, 30, side + 24), (LONG, 22, 13), Material.CORTEX, 2, flare=0.25),  # ischium
        _Organ(Material.MARROW, (hip + 12, -14, side + 26), (30, 32, 17), Material.CORTEX, 2),  # acetabulum
        _Organ(Material.MARROW, (hip, -6, side + 46), (23, 23, 23), Material.CORTEX, 3.5),  # femoral head
        _Organ(Material.MARROW, (pubis, -46, 16), (26, 9, 14), Material.CORTEX, 2, rise=-0.5, flare=0.7),
        _Organ(Material.MARROW, (25, 88, 0), (30, 5, 9), Material.CORTEX, 1.5, rise=0.3),  # coccyx
    ]


def _neighbours(height: float, depth: float, width: float) -> list[_Organ]:
    """The organs that touch a gland of these half-sizes."""
    rectum, filling = uniform(8, 16), uniform(0.65, 1.3)
    behind = depth + rectum + 4
    bladder = (height + uniform(4, 12) * filling, -0.6 * depth - 20 * filling, 0)
    return [
        _Organ(Material.MUSCLE, (-height - 6, 14, 0), (height + 8, depth + 22, 0.6 * width + 8), flare=-0.1),  # levator
        _Organ(Material.FAT, (4, 16, 0), (height + 4, depth + 22, width + 2)),
        _Organ(Material.PLEXUS, (2, -3, 0), (height + 5, depth + uniform(2, 7), width + uniform(1, 5))),
        _Organ(Material.VESICLE, (height + 3, 0.6 * depth + 3, 14), (11, 8, 16), Material.WALL, 1, rise=0.3, flare=0.7),
        _Organ(Material.MUCOSA, (0, behind, 0), (70, rectum, 1.15 * rectum), Material.WALL, 3, rise=uniform(0, 0.25)),
        _Organ(Material.GAS, (uniform(0, 30), behind, 0), (30, 0.7 * rectum, rectum * uniform(0.3, 1)), rise=0.12),
        _Organ(Material.URINE, bladder, (24 * filling, 27 * filling, 33 * filling), Material.WALL, 4 / filling, 0.2),
        _Organ(Material.MUCOSA, (-height - 8, 0, 0), (14, 4, 4), Material.WALL, 3.5),  # urethra and sphincter
    ]


def _bent(labels: Tensor, anatomy: Anatomy) -> Tensor:
    """Displace the slices smoothly, so that nothing is an ellipse or an exact mirror image."""
    plane = (1, *labels.shape[1:])
    rows, columns = (
        (line + 2 * smooth_noise(plane, anatomy.grid, 28) + 0.7 * smooth_noise(plane, anatomy.grid, 8))
        .round()
        .clamp(0, line.numel() - 1)
        .long()
        for line in (torch.arange(plane[1])[:, None], torch.arange(plane[2]))
    )
    return labels.flatten(1).index_select(1, (rows * plane[2] + columns).flatten()).int()
