"""Where in the gland a lesion lies, and its ADC.

All regions are on a working grid, whose z, y and x run to the head, to the back and to the patient's left.
"""

import numpy as np
from scipy import ndimage

from cspca.imaging.geometry import Box, Floats, Geometry, Mask, Region
from cspca.imaging.scans import Scan
from cspca.imaging.sectors import Level, Sector, Side, Zone
from cspca.imaging.working import WorkingExam

MIDLINE_MM = 3.0
"""A lesion whose centre is this near the middle of the gland is on neither side."""
DARKEST_SHARE = 0.25
BLANKED_ADC = 200
"""Scanners zero the ADC of fat and gas, and a voxel that is no higher than this lies mostly there."""
BLANKED_RIM_MM = 2.0
"""A usual pixel of a diffusion scan."""
# The sectors' borders, where the gland's section runs from -1 to 1 both from side to side and from front to back.
MEDIAL = 0.45
STROMA_WIDTH, STROMA_DEPTH = 0.3, -0.65
CENTRAL_ZONE_DEPTH = 0.45


def side_of(lesion: Region, gland: Region, grid: Geometry) -> Side:
    leftward_mm = (lesion.centroid - gland.centroid)[2] * grid.spacing[0]
    if abs(leftward_mm) <= MIDLINE_MM:
        return Side.MIDLINE
    return Side.LEFT if leftward_mm > 0 else Side.RIGHT


def level_of(lesion: Region, gland: Region) -> Level:
    """The third of the gland's length that holds the lesion's centre."""
    height = (lesion.centroid[0] + 0.5 - gland.box.start[0]) / gland.box.shape[0]
    if height < 1 / 3:
        return Level.APEX
    return Level.BASE if height > 2 / 3 else Level.MID


def peripheral_share(lesion: Region, gland: Region, peripheral_zone: Region) -> float:
    """How much of a lesion lies in the peripheral zone, of the part that lies in the gland.

    A lesion wholly outside the gland counts as peripheral if it lies behind the gland's middle.
    """
    inside = lesion.mask & gland.within(lesion.box)
    if not inside.any():
        return float(lesion.centroid[1] > gland.centroid[1])
    return float(peripheral_zone.within(lesion.box)[inside].mean())


def zone_of(lesion: Region, gland: Region, peripheral_zone: Region) -> Zone:
    return Zone.PERIPHERAL if peripheral_share(lesion, gland, peripheral_zone) >= 0.5 else Zone.TRANSITION


def sector_of(lesion: Region, gland: Region, zone: Zone) -> Sector:
    """The sector that holds the lesion's centre, going by the gland's outline on that slice and those beside it."""
    z, y, x = lesion.centroid
    nearest = int(np.clip(round(z), gland.box.start[0], gland.box.stop[0] - 1))
    slab = Box((nearest - 1, *gland.box.start[1:]), (3, *gland.box.shape[1:]))
    section = Region.of(gland.within(slab), slab.start).box
    half = np.array(section.shape[1:]) / 2
    backward, leftward = (np.array([y, x]) + 0.5 - section.start[1:] - half) / half
    lateral = abs(leftward)
    if zone is Zone.PERIPHERAL:
        if backward < 0:
            return Sector.PZ_ANTERIOR
        return Sector.PZ_POSTEROMEDIAL if lateral < MEDIAL else Sector.PZ_POSTEROLATERAL
    if backward < STROMA_DEPTH and lateral < STROMA_WIDTH:
        return Sector.ANTERIOR_STROMA
    if backward > CENTRAL_ZONE_DEPTH and lateral < MEDIAL and level_of(lesion, gland) is Level.BASE:
        return Sector.CENTRAL_ZONE
    return Sector.TZ_ANTERIOR if backward < 0 else Sector.TZ_POSTERIOR


def mean_adc(lesion: Region, exam: WorkingExam, *, darkest_share: float = 1.0) -> float:
    """The mean ADC of a lesion, or of a share of it. It is 0 if none of the lesion can be measured."""
    pixel_mm = exam.grid.spacing[0]
    rim = round(BLANKED_RIM_MM / pixel_mm)
    box = lesion.box.grown((0, rim, rim))
    adc = box.cut(exam.channels[Scan.ADC.channel]).astype(np.float32)
    measured = np.sort(adc[lesion.within(box) & measurable(adc, pixel_mm=pixel_mm)]).astype(np.float64)
    return float(measured[: max(1, round(darkest_share * measured.size))].mean()) if measured.size else 0.0


def measurable(adc: Floats, *, pixel_mm: float) -> Mask:
    """Where ADC slices (..., y, x) are clear of what the scanner blanked, whose zeros resampling smears."""
    width = 2 * round(BLANKED_RIM_MM / pixel_mm) + 1
    return np.asarray(ndimage.minimum_filter(adc, width, axes=(-2, -1)) > BLANKED_ADC)


def dimensions_mm(gland: Region, grid: Geometry) -> tuple[float, ...]:
    """The gland's width, depth and length: from side to side, front to back, and head to foot."""
    return tuple(np.multiply(gland.box.shape[::-1], grid.spacing).tolist())
