"""What the words of a series' description say. They only fill the gaps that image type, timing and b-values leave."""

import re


def words(pattern: str) -> re.Pattern[str]:
    """A pattern that matches only whole words, in any letter case."""
    return re.compile(rf"(?<![a-z])({pattern})(?![a-z])", re.IGNORECASE)


ADC = words(r"d?adc(map)?|cda|apparent.diff\w*")
EXPONENTIAL = words(r"e-?adc|exp|exponential")
DIFFUSION = words(r"[a-z]?dwi?|diff\w*|dti|tracew?")
LOCALIZER = words(r"loc|locali[sz]er|scout|survey")
T2 = words(r"t2w?")
DIXON = words(r"m?dixon|ideal")
HIGH_B = words(r"hbv|(high|hi|ultra.?high).?b(.?val(ue)?)?")
_FAT = r"fs|fat.?(sat|supp?)\w*|spair|spir|stir|tirm|water|fat|we"
FAT_SUPPRESSED = words(_FAT)
NOT_FAT_SUPPRESSED = words(rf"(no|non|not|w/?o|without|ohne|sans|sin).?({_FAT})")
B_VALUES = re.compile(r"(?<![a-z])b(?:.?val(?:ue)?)?[ =_-]{0,3}(\d+(?:[-_,/ ]b?\d*[05]0)*)(?!\d)", re.IGNORECASE)
CALCULATED_B = words(r"(c|calc\w*?|synth?\w*?)[ _]?b?[ _=]?\d{3,4}")
"""A protocol may be named for an image that it extrapolates, on which its map does not rest."""
ROUND_NUMBER = re.compile(r"(?<![\d.x])([4-9]|[1-4]\d)00(?![\d.x])")


def says_fat_suppressed(description: str) -> bool:
    return bool(FAT_SUPPRESSED.search(NOT_FAT_SUPPRESSED.sub("", description)))


def b_values_in(text: str) -> list[int]:
    """The b-values that a description or sequence name spells out, as in `DWI b=1400` or `*ep_b50_800`."""
    return [int(number) for listed in B_VALUES.findall(text) for number in re.findall(r"\d+", listed)]


def round_numbers_in(text: str) -> list[int]:
    """Hundreds from 400 to 4900, which in a map's description are b-values, as in `ADC 1400`."""
    return [100 * int(hundreds) for hundreds in ROUND_NUMBER.findall(text)]
