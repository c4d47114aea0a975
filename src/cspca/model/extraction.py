"""How probabilities become lesion candidates. The defaults are those of format 1, which stored none of the limits."""

from enum import StrEnum
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

Probability = Annotated[float, Meta(gt=0, le=1)]
Factor = Annotated[float, Meta(gt=1, le=100)]
Size = Annotated[float, Meta(ge=0, le=1e5)]


class Extraction(StrEnum):
    ARGMAX = "argmax"
    """The paper's rule: components where lesion is the likeliest class, scored by their mean."""
    PEAKS = "peaks"
    """The blobs around the highest local maxima near the gland, scored by their peak."""


class CandidateLimits(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Which blobs count as candidates. The first limit is for `argmax`, and the others are for `peaks`.

    Attributes:
        most: How many candidates an exam may have.
        lowest_peak: For the top candidate, which ranks the exam however faint it is.
        lowest_further_peak: For the others.
        outline_factor: A candidate's outline is where the probability falls to its peak over this.
        close_outline_factor: Takes that one's place where the outline would run into a higher peak. If it is left
            out, such a peak is no candidate.
        gland_reach_mm: Lesion probability farther than this from the gland is ignored.
    """

    smallest_component_mm3: Size = 45.0
    smallest_blob_mm3: Size = 33.0
    most: Annotated[int, Meta(ge=1, le=20)] = 5
    lowest_peak: Probability = 0.02
    lowest_further_peak: Probability = 0.2
    outline_factor: Factor = 2.5
    close_outline_factor: Factor | UnsetType = UNSET
    gland_reach_mm: Annotated[float, Meta(ge=0, le=50)] = 6.0
