"""The check of the anatomy, once the gland is found. A plausible score from the wrong scan is the worst outcome.

The limits lie well outside what 11 real exams and the four simulated scanner styles give, so that other vendors, and
large or treated glands, pass too. Their docstrings give the real exams' range.
"""

from collections.abc import Iterator

from scipy import ndimage

from cspca.imaging.flags import Doubt, Flag
from cspca.imaging.geometry import Box, Mask, Region
from cspca.imaging.scans import Scan
from cspca.imaging.working import WorkingExam
from cspca.pipeline.neighbourhood import Neighbourhood

SMALLEST_GLAND_ML = 6.0
"""Less than this is not taken for a gland."""
LARGEST_GLAND_ML = 450.0
CUT_OFF_SHARE = 0.75
"""A gland is cut off if the part on the edge is this large beside its widest slice. A base or an apex is smaller."""
MISSING_ADC_SHARE = 0.15
SMALLEST_GAP_MM = 5.0

GLAND_ADC = (700.0, 2250.0)
"""The gland's median, in 10⁻⁶ mm²/s: 1250 to 1600."""
BRAIN_ADC, MOST_BRAIN_SHARE = (600.0, 1050.0), 0.55
"""The share of the gland's surroundings that has the ADC of brain tissue: under 0.2."""
LEAST_EDGE_AGREEMENT, LEAST_TEXTURE = 0.16, 0.25
"""T2 and ADC show one anatomy if they reach either. Their edges agree by 0.23 to 0.37."""
LEAST_CONTRAST_AGREEMENT = 0.2
"""The tissue and texture correlations of T2 and ADC, added up: 0.77 or more, and 0.06 or less for a high-b scan."""
INVERTED_TEXTURE = -0.3
"""Below this the gland is the T2's negative, whatever else agrees: an exponential map has bright fat, as a T2 does."""
OPPOSITE_TEXTURE = -0.1
"""Cell-rich tissue is dark on ADC and bright at a high b-value, so their textures mostly correlate below this."""
BRIGHTEST_FLUID = 3.2
"""Free water over the gland, on ADC: at most 2.8. A low b-value image gives 3.5 or more."""
BLADDER_ML, DARK_URINE = 8.0, 0.75
"""A pool this large is surely the bladder. On T2, urine is 1.2 to 3.8 times as bright as the gland."""
LEAST_URINE_ML, CLEAR_OFFSET_MM, MOST_STRAY_SHARE = 2.0, 10.0, 0.08


def gland_flags(gland: Region, exam: WorkingExam) -> tuple[Flag, ...]:
    """What is wrong with the view of the gland."""
    if gland.voxels * exam.grid.voxel_ml < SMALLEST_GLAND_ML:
        return (Flag.NO_GLAND,)
    return (Flag.GLAND_CUT_OFF,) if _is_cut_off(gland, exam) else ()


def anatomy_doubts(gland: Region, exam: WorkingExam) -> Iterator[Doubt]:
    """Reasons to think that the scans around a gland are not what they are given as, the most telling first."""
    if _out_of_view(exam, Scan.ADC, gland.box)[gland.mask].mean() > MISSING_ADC_SHARE:
        yield Doubt(Scan.ADC, "misses part of the prostate: give an ADC map that covers all of it.")
        return
    around = Neighbourhood.of(gland, exam)
    volume_ml = gland.voxels * exam.grid.voxel_ml
    if volume_ml > LARGEST_GLAND_ML:
        yield Doubt(Scan.T2W, f"shows a gland of {volume_ml:.0f} mL, which no prostate has: check its voxel size.")
    for check in (_other_organ, _other_anatomy, _wrong_contrast, _wrong_adc, _upside_down):
        doubt = check(around)
        if doubt:
            yield doubt
            return


def _other_organ(around: Neighbourhood) -> Doubt | None:
    adc = around.scan(Scan.ADC)[around.surroundings]
    if adc.size and ((adc > BRAIN_ADC[0]) & (adc < BRAIN_ADC[1])).mean() > MOST_BRAIN_SHARE:
        return Doubt(Scan.T2W, "shows a solid organ such as a brain, and no prostate: give a prostate exam.")
    return None


def _other_anatomy(around: Neighbourhood) -> Doubt | None:
    if (
        around.edge_agreement() < LEAST_EDGE_AGREEMENT
        and around.texture_correlation(Scan.T2W, Scan.ADC) < LEAST_TEXTURE
    ):
        return Doubt(Scan.ADC, "does not show the same anatomy as the T2: give scans of one exam, with true headers.")
    return None


def _wrong_contrast(around: Neighbourhood) -> Doubt | None:
    """Whether water is bright on both T2 and ADC. If the ADC shows a bladder, it is the T2 that is at fault."""
    texture = around.texture_correlation(Scan.T2W, Scan.ADC)
    if around.tissue_correlation() + texture >= LEAST_CONTRAST_AGREEMENT and texture > INVERTED_TEXTURE:
        return None
    if around.volume_ml(around.fluid.sum()) >= BLADDER_ML and around.fluid_level(Scan.T2W) < DARK_URINE:
        return Doubt(Scan.T2W, "shows urine as dark, as a T1 scan does: give the axial T2.")
    advice = "give the ADC map, not a high b-value scan or an exponential map."
    return Doubt(Scan.ADC, f"is not bright where the T2 shows fluid: {advice}")


def _wrong_adc(around: Neighbourhood) -> Doubt | None:
    """Whether the map has the values that diffusion in a pelvis has."""
    level = around.gland_level(Scan.ADC)
    if level < GLAND_ADC[0] or level > GLAND_ADC[1]:
        advice = "give the map as the scanner wrote it, with no offset or normalisation."
        return Doubt(Scan.ADC, f"reads {level:.0f} x 10^-6 mm²/s in the gland, where about 1300 is usual: {advice}")
    opposes_high_b = around.texture_correlation(Scan.ADC, Scan.HBV) < OPPOSITE_TEXTURE
    if around.fluid_level(Scan.ADC, percentile=95) > BRIGHTEST_FLUID and not opposes_high_b:
        return Doubt(Scan.ADC, "shows fluid brighter than any ADC, as a low b-value image does: give the ADC map.")
    return None


def _upside_down(around: Neighbourhood) -> Doubt | None:
    """Whether the bladder lies behind or below the gland."""
    upward, backward, _ = around.offsets_mm(around.fluid).T
    in_front, behind = backward < -CLEAR_OFFSET_MM, backward > CLEAR_OFFSET_MM
    is_turned = _outweighs(behind & (upward > 0), in_front, around)
    is_on_its_head = _outweighs(upward < -CLEAR_OFFSET_MM, upward > 0, around)
    if is_turned or is_on_its_head:
        return Doubt(
            Scan.T2W,
            f"shows the bladder {'behind' if is_turned else 'below'} the prostate, so its header has lost the "
            "orientation, and left may be right: convert the scans again, with their geometry.",
        )
    return None


def _outweighs(wrong: Mask, right: Mask, around: Neighbourhood) -> bool:
    """Whether a bladder's worth of fluid is on the wrong side of the gland, and next to none on the right side."""
    return bool(around.volume_ml(wrong.sum()) >= LEAST_URINE_ML and right.sum() < MOST_STRAY_SHARE * wrong.sum())


def _is_cut_off(gland: Region, exam: WorkingExam) -> bool:
    """Whether a wide part of the gland lies on the edge of what the T2 shows, so that some of it is probably unseen."""
    box = gland.box.grown(1)
    mask = gland.within(box)
    edge = mask & ndimage.maximum_filter(_out_of_view(exam, Scan.T2W, box), size=3)
    return bool(edge.sum() > CUT_OFF_SHARE * mask.sum(axis=(1, 2)).max())


def _out_of_view(exam: WorkingExam, scan: Scan, box: Box) -> Mask:
    """Solid patches of zeros. Scattered ones are only dark tissue."""
    reach = round(SMALLEST_GAP_MM / exam.grid.spacing[0]) // 2
    zeros = box.grown((0, reach, reach)).cut(exam.channels[scan.channel]) == 0
    return ndimage.grey_opening(zeros, size=(1, 2 * reach + 1, 2 * reach + 1))[:, reach:-reach, reach:-reach]
