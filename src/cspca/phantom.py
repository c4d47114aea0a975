"""A simulated exam with one lesion, for the demo and for checking an image.

Every model's reference result is computed on it, so it must never change: its only randomness is numpy's
`RandomState`, whose streams are frozen. The anatomy is a list of ellipsoids in millimetres, with x to the patient's
left, y to the back and z to the head, about the middle of the gland.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cspca.imaging.exam import Exam
from cspca.imaging.geometry import Floats, Geometry, Mask, Region
from cspca.imaging.resampling import to_image

Triple = tuple[float, float, float]

PITCH_DEGREES, YAW_DEGREES = 16.0, 3.0
GLAND_POSITION_MM = (-4.0, 21.0, -12.0)
"""In patient space."""


class _Signal(NamedTuple):
    """Typical values on a 3 T Siemens scanner, which masks fat and bone out of its ADC maps."""

    t2w: float
    adc: float
    hbv: float
    mottle: float
    """The relative strength of the tissue's texture."""


class _Organ(NamedTuple):
    """An ellipsoid. One whose centre is off the midline has a mirror image, unless it is the lesion."""

    signal: _Signal
    centre: Triple
    radii: Triple


_FAT = _Signal(470, 0, 0, 0.12)
_VEINS = _Signal(330, 350, 3, 0.40)
_MUSCLE = _Signal(55, 850, 6.5, 0.25)
_BONE = _Signal(25, 0, 0, 0.20)
_MARROW = _Signal(310, 0, 0, 0.16)
_URINE = _Signal(620, 2900, 6, 0.02)
_WALL = _Signal(85, 1350, 15, 0.22)
_STOOL = _Signal(30, 150, 2, 0.50)
_VESICLE = _Signal(290, 1700, 14, 0.38)
_CAPSULE = _Signal(120, 1300, 16, 0.20)
_PERIPHERAL = _Signal(340, 1800, 17, 0.18)
_TRANSITION = _Signal(200, 1350, 20, 0.26)
_TUMOUR = _Signal(110, 680, 36, 0.08)

_GLAND = _Organ(_CAPSULE, (0, 0, 0), (25, 20, 21))
_LESION = _Organ(_TUMOUR, (13, 10, -1.5), (8, 6.5, 7))
_ANATOMY = (
    _Organ(_MUSCLE, (55, 86, 0), (46, 17, 200)),  # gluteus maximus
    _Organ(_MUSCLE, (78, -48, 0), (26, 17, 200)),  # iliopsoas
    _Organ(_MUSCLE, (48, -32, -34), (36, 30, 26)),  # adductors
    _Organ(_MUSCLE, (46, 14, -5), (11, 42, 50)),  # obturator internus
    _Organ(_BONE, (67, 8, 0), (15, 46, 200)),
    _Organ(_MARROW, (67, 8, 0), (12, 43, 200)),
    _Organ(_BONE, (87, -5, 10), (25, 25, 25)),  # femoral head
    _Organ(_MARROW, (87, -5, 10), (22, 22, 22)),
    _Organ(_BONE, (16, -44, -14), (17, 11, 22)),  # pubis
    _Organ(_MARROW, (16, -44, -14), (14, 8, 19)),
    _Organ(_VEINS, (0, -2, -2), (31, 28, 28)),
    _Organ(_MUSCLE, (0, 16, -34), (21, 38, 22)),  # levator ani
    _Organ(_WALL, (0, 35, 0), (17, 14, 200)),  # rectum
    _Organ(_STOOL, (0, 35, 5), (11, 8, 35)),
    _Organ(_VESICLE, (15, 14, 25), (17, 8, 9)),
    _Organ(_WALL, (0, -24, 34), (33, 32, 25)),  # bladder
    _Organ(_URINE, (0, -24, 35), (28, 27, 19)),
    _Organ(_WALL, (0, -3, -24), (8, 8, 12)),  # sphincter
    _GLAND,
    _Organ(_PERIPHERAL, (0, 0.3, 0), (24.5, 19.2, 20.5)),
    _Organ(_CAPSULE, (0, -5, 3), (18, 14, 17)),
    _Organ(_TRANSITION, (0, -5, 3), (17, 13, 16)),
    _Organ(_WALL, (0, -17, 0), (7, 3, 14)),  # fibromuscular stroma
    _Organ(_PERIPHERAL, (0, -1, 0), (2, 3, 19)),  # urethra
    _LESION,
)
"""Each is painted over those before it, on a background of fat."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Phantom:
    """The scans, and the truth as masks (z, y, x) on the T2's grid. The lesion is in the left peripheral zone."""

    exam: Exam
    gland: Mask
    lesion: Mask

    def overlap(self, region: Region) -> float:
        """The intersection over union of a region on the T2's grid with the lesion."""
        found = region.dense(self.lesion.shape)
        return float((found & self.lesion).sum() / (found | self.lesion).sum())


@dataclass(frozen=True)
class _Slab:
    """A stack of slices that follows the anatomy's axes."""

    size: tuple[int, int, int]
    spacing: Triple
    centre: Triple

    @property
    def coordinates(self) -> list[NDArray[np.float32]]:
        """The x, y and z of the voxels, shaped to broadcast to (z, y, x)."""
        lines = [
            ((np.arange(count) - (count - 1) / 2) * step + middle).astype(np.float32)
            for count, step, middle in zip(self.size, self.spacing, self.centre, strict=True)
        ]
        return [lines[0][None, None, :], lines[1][None, :, None], lines[2][:, None, None]]

    @property
    def geometry(self) -> Geometry:
        angles = np.radians([PITCH_DEGREES, YAW_DEGREES])
        (cos_pitch, cos_yaw), (sin_pitch, sin_yaw) = np.cos(angles), np.sin(angles)
        pitch = np.array([[1, 0, 0], [0, cos_pitch, -sin_pitch], [0, sin_pitch, cos_pitch]])
        axes = np.array([[cos_yaw, -sin_yaw, 0], [sin_yaw, cos_yaw, 0], [0, 0, 1]]) @ pitch
        origin = axes @ [line.flat[0] for line in self.coordinates] + GLAND_POSITION_MM
        return Geometry(self.size, self.spacing, tuple(origin.tolist()), tuple(axes.ravel().tolist()))


_T2_SLAB = _Slab((256, 256, 20), (0.7, 0.7, 3.0), centre=(2, 3, 0))
_DIFFUSION_SLAB = _Slab((80, 96, 20), (2.0, 2.0, 3.0), centre=(-3, 8, 0))


@cache
def phantom() -> Phantom:
    """The phantom: an oblique T2, and ADC and high-b scans on a coarser grid of their own. Do not modify it."""
    noise = np.random.RandomState(2024)
    t2w = _paint(_T2_SLAB)[0]
    _, adc, hbv = _paint(_DIFFUSION_SLAB)
    t2w = np.hypot(t2w + noise.normal(0, 14, t2w.shape), noise.normal(0, 14, t2w.shape))
    masked = hbv + noise.normal(0, 1.2, hbv.shape) < 5 - adc / 1000
    adc = np.where(masked, 0, adc + noise.normal(0, 70, adc.shape))
    hbv = np.where(masked, 0, hbv + noise.normal(0, 1.5, hbv.shape))
    scans = [
        to_image(voxels.clip(0).round().astype(np.uint16), slab.geometry)
        for voxels, slab in ((t2w, _T2_SLAB), (adc, _DIFFUSION_SLAB), (hbv, _DIFFUSION_SLAB))
    ]
    gland, lesion = (_depth(organ, _warped(_T2_SLAB)) > 0 for organ in (_GLAND, _LESION))
    return Phantom(
        exam=Exam(t2w=scans[0], adc=scans[1], hbv=scans[2]),
        gland=gland | lesion,
        lesion=lesion,
    )


def _paint(slab: _Slab) -> Floats:
    """The three scans without noise, as (3, z, y, x). Edges are blurred over a pixel or two."""
    points = _warped(slab)
    tissue = np.tile(np.array(_FAT, dtype=np.float32)[:, None, None, None], slab.size[::-1])
    for organ in _ANATOMY:
        share = _depth(organ, points) / (1.6 * slab.spacing[0]) + 0.5
        inside = share > 0
        tissue[:, inside] += np.minimum(share[inside], 1) * (np.array(organ.signal)[:, None] - tissue[:, inside])
    t2w, adc, hbv, mottle = tissue
    coarse, fine = _texture(slab, 4.5, seed=1), _texture(slab, 1.6, seed=2)
    # The last bit of a float32 exponential depends on the processor, and would now and then change a rounded voxel.
    t2w *= np.exp(mottle * (coarse + fine), dtype=np.float64)
    adc *= np.exp(0.45 * mottle * coarse, dtype=np.float64)
    hbv *= np.exp(-0.2 * mottle * coarse, dtype=np.float64)
    return tissue[:3]


def _warped(slab: _Slab) -> list[NDArray[np.float32]]:
    """The slab's coordinates, displaced in plane so that no organ is a perfect ellipsoid or mirrors another."""
    x, y, z = slab.coordinates
    return [x + 1.5 * _texture(slab, 14, seed=3), y + 1.5 * _texture(slab, 14, seed=4), z]


def _depth(organ: _Organ, points: list[NDArray[np.float32]]) -> NDArray[np.float32]:
    """Roughly how far inside the organ each point is, in millimetres. It is negative outside."""
    x, y, z = points
    sided = [x if organ is _LESION else np.abs(x), y, z]
    offsets = [(line - middle) / radius for line, middle, radius in zip(sided, organ.centre, organ.radii, strict=True)]
    return (1 - np.sqrt(offsets[0] ** 2 + offsets[1] ** 2 + offsets[2] ** 2)) * min(organ.radii[:2])


def _texture(slab: _Slab, grain_mm: float, *, seed: int) -> NDArray[np.float32]:
    """Random values on a lattice in the anatomy's frame, interpolated, so that every slab shows the same pattern."""
    period = 64
    field = np.random.RandomState(seed).normal(size=(period,) * 3).astype(np.float32)
    for axis, line in enumerate(reversed(slab.coordinates)):
        below = np.floor(line / grain_mm)
        first, second = (field.take(below.ravel().astype(int) + step, axis, mode="wrap") for step in (0, 1))
        field = first + (line / grain_mm - below) * (second - first)
    return field
