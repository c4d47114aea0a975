"""What kind of scan each stack is and, where it is no candidate, why not."""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum
from math import inf

from cspca.imaging.scans import FINEST_DIFFUSION_MM
from cspca.readers.checks.plausibility import is_axial, plane_name
from cspca.readers.series import descriptions
from cspca.readers.series.acquisition import Content
from cspca.readers.series.stacks import Stack

FEWEST_SLICES = 8
THICKEST_T2_MM = 5.5
COARSEST_T2_MM = 1.2
"""Thicker or coarser T2 series are overviews. PI-CAI's have up to 5 mm slices and 0.78 mm pixels."""
T2_ECHO_MS = (60, 300)
SAME_ECHO_MS = 5
T2_REPETITION_MS = 1000
WEIGHTED = {"TRACEW", "CALC_BVALUE"}


class Kind(Enum):
    """What a stack's contrast is, whether or not it can serve. Its value ends a sentence about the stack."""

    T2W = "is a T2"
    ADC = "is an ADC map"
    DIFFUSION = "is a diffusion scan"
    OTHER_WEIGHTING = "is not T2-weighted"
    OTHER = "is a localizer or another kind of map"


def kinds_of(stacks: Sequence[Stack]) -> dict[Stack, Kind]:
    """Each stack's kind, judged with its series: a b = 0 image looks like a T2 but for the images beside it."""
    series: defaultdict[str, list[Stack]] = defaultdict(list)
    for stack in stacks:
        series[stack.acquisition.series_uid].append(stack)
    kinds = {stack: _kind(stack, series[stack.acquisition.series_uid]) for stack in stacks}
    diffusion = [stack for stack in stacks if kinds[stack] in (Kind.ADC, Kind.DIFFUSION)]
    for stack in stacks:
        if kinds[stack] is Kind.T2W and _is_stripped_diffusion(stack, diffusion):
            kinds[stack] = Kind.DIFFUSION
    return kinds


def objection(stack: Stack, kind: Kind) -> str | None:
    """Why a stack is no candidate for a scan of its kind, as the end of a sentence."""
    count = len(stack.slices)
    if not is_axial(stack.normal):
        return f"is {plane_name(stack.normal)}"
    if count < FEWEST_SLICES:
        return f"has only {count} of the {FEWEST_SLICES} slices needed"
    if kind is not Kind.T2W:
        return None
    thickness = min(stack.slice_mm, stack.acquisition.slice_spacing or inf)
    if thickness > THICKEST_T2_MM:
        return f"has slices of {thickness:.2g} mm, over the limit of {THICKEST_T2_MM} mm"
    if stack.pixel_mm > COARSEST_T2_MM:
        return f"has pixels of {stack.pixel_mm:.3g} mm, over the limit of {COARSEST_T2_MM} mm"
    if stack.acquisition.is_fat_suppressed or descriptions.says_fat_suppressed(stack.acquisition.description):
        return "is fat-suppressed"
    return None


def _kind(stack: Stack, series: list[Stack]) -> Kind:
    acquisition, description = stack.acquisition, stack.acquisition.description
    if acquisition.content is Content.OTHER:
        return Kind.OTHER
    weighted = acquisition.image_type & WEIGHTED
    may_be_map = acquisition.content is Content.ADC or (len(series) == 1 and not stack.has_repeats and not weighted)
    if may_be_map and descriptions.EXPONENTIAL.search(description):
        return Kind.OTHER
    # A protocol named "DWI and ADC" gives that name to its images too.
    described_adc = descriptions.ADC.search(description) and not (acquisition.is_original and acquisition.b_value)
    if may_be_map and (acquisition.content is Content.ADC or described_adc):
        return Kind.ADC
    described = descriptions.DIFFUSION.search(description) and not descriptions.T2.search(description)
    if weighted or any(other.acquisition.b_value for other in series):
        # GE's workstation maps inherit the b-value of the images that they were made from.
        return Kind.OTHER if "PROCESSED" in acquisition.image_type and not described else Kind.DIFFUSION
    if acquisition.is_echo_planar or "DIFFUSION" in acquisition.image_type or described:
        return Kind.DIFFUSION
    if descriptions.LOCALIZER.search(description):
        return Kind.OTHER
    return Kind.T2W if _is_t2_weighted(stack) else Kind.OTHER_WEIGHTING


def _is_t2_weighted(stack: Stack) -> bool:
    acquisition = stack.acquisition
    if not acquisition.echo_time:
        return "T2" in acquisition.image_type or bool(descriptions.T2.search(acquisition.description))
    echoes = [frame.acquisition.echo_time or 0 for frame in stack.frames]
    one_long_echo = T2_ECHO_MS[0] <= min(echoes) and max(echoes) <= min(T2_ECHO_MS[1], min(echoes) + SAME_ECHO_MS)
    return one_long_echo and (acquisition.repetition_time or T2_REPETITION_MS) >= T2_REPETITION_MS


def _is_stripped_diffusion(stack: Stack, diffusion: list[Stack]) -> bool:
    """Philips' diffusion images, once stripped of their b-values, differ from a T2 in nothing but their grid."""
    says_t2 = "T2" in stack.acquisition.image_type or descriptions.T2.search(stack.acquisition.description)
    return not says_t2 and stack.pixel_mm > FINEST_DIFFUSION_MM and any(map(stack.has_grid_of, diffusion))
