"""What kind of scan each stack is. Image type, timing and b-values decide; descriptions only fill their gaps."""

import re
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from math import inf

from cspca.readers.checks.plausibility import is_axial
from cspca.readers.dicom.headers import Content
from cspca.readers.dicom.stacks import Stack

FEWEST_SLICES = 8
THICKEST_T2_MM = 5.5
COARSEST_T2_MM = 1.2
"""Thicker or coarser T2 series are overviews. PI-CAI's have up to 5 mm slices and 0.78 mm pixels."""
T2_ECHO_MS = (60, 300)
T2_REPETITION_MS = 1000


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])({pattern})(?![a-z])", re.IGNORECASE)


ADC_WORDS = _words(r"d?adc(map)?|cda|apparent.diff\w*")
EXPONENTIAL_WORDS = _words(r"e-?adc|exp|exponential")
DIFFUSION_WORDS = _words(r"[a-z]?dwi?|diff\w*|dti|tracew?")
LOCALIZER_WORDS = _words(r"loc|locali[sz]er|scout|survey")
T2_WORDS = _words(r"t2w?")


class Kind(Enum):
    T2W = auto()
    """An axial T2 of diagnostic quality, without fat suppression."""
    ADC = auto()
    DIFFUSION = auto()
    OTHER = auto()


def kinds_of(stacks: Sequence[Stack]) -> dict[Stack, Kind]:
    """A stack is judged with its series: a b = 0 image looks like a T2 but for the images beside it."""
    series: defaultdict[str, list[Stack]] = defaultdict(list)
    for stack in stacks:
        series[stack.acquisition.series_uid].append(stack)
    kinds = {stack: _kind(stack, series[stack.acquisition.series_uid]) for stack in stacks}
    diffusion_grids = [stack.geometry for stack in stacks if kinds[stack] in (Kind.ADC, Kind.DIFFUSION)]
    for stack in stacks:
        # Philips' diffusion images, once stripped of their b-values, differ from a T2 in nothing but their grid.
        if kinds[stack] is Kind.T2W and stack.pixel_mm > 0.8 and stack.geometry in diffusion_grids:
            kinds[stack] = Kind.T2W if T2_WORDS.search(stack.acquisition.description) else Kind.DIFFUSION
    return kinds


def _kind(stack: Stack, series: list[Stack]) -> Kind:
    acquisition, description = stack.acquisition, stack.acquisition.description
    if acquisition.content is Content.OTHER or len(stack.slices) < FEWEST_SLICES or not is_axial(stack.normal):
        return Kind.OTHER
    weighted = acquisition.image_type & {"TRACEW", "CALC_BVALUE"}
    alone = len(series) == 1 and len(stack.frames) == len(stack.slices)
    if acquisition.content is Content.ADC or (alone and not weighted):
        if EXPONENTIAL_WORDS.search(description):
            return Kind.OTHER
        if acquisition.content is Content.ADC or (ADC_WORDS.search(description) and not _is_acquired_at_high_b(stack)):
            return Kind.ADC
    described = DIFFUSION_WORDS.search(description) and not T2_WORDS.search(description)
    if weighted or any(other.acquisition.b_value for other in series):
        # GE's workstation maps inherit the b-value of the images that they were made from.
        return Kind.OTHER if "PROCESSED" in acquisition.image_type and not described else Kind.DIFFUSION
    if acquisition.echo_planar or "DIFFUSION" in acquisition.image_type or described:
        return Kind.DIFFUSION
    return Kind.T2W if _is_diagnostic_t2(stack) else Kind.OTHER


def _is_acquired_at_high_b(stack: Stack) -> bool:
    """A protocol named "DWI and ADC" gives that name to its images too."""
    return "ORIGINAL" in stack.acquisition.image_type and bool(stack.acquisition.b_value)


def _is_diagnostic_t2(stack: Stack) -> bool:
    acquisition = stack.acquisition
    if acquisition.fat_suppressed or LOCALIZER_WORDS.search(acquisition.description):
        return False
    if stack.pixel_mm > COARSEST_T2_MM or min(stack.slice_mm, acquisition.slice_spacing or inf) > THICKEST_T2_MM:
        return False
    if not acquisition.echo_time:
        return "T2" in acquisition.image_type or bool(T2_WORDS.search(acquisition.description))
    echoes = [frame.acquisition.echo_time or 0 for frame in stack.frames]
    one_long_echo = T2_ECHO_MS[0] <= min(echoes) and max(echoes) <= min(T2_ECHO_MS[1], min(echoes) + 5)
    return one_long_echo and (acquisition.repetition_time or T2_REPETITION_MS) >= T2_REPETITION_MS
