"""How an exam is shown to a network. The defaults are those of format 1, which stored none of these numbers."""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Positive = Annotated[float, Meta(gt=0, le=1e6)]
Pixel = Annotated[float, Meta(ge=0.25, le=2)]
Thickness = Annotated[float, Meta(ge=1, le=6)]


class Framing(StrEnum):
    CENTRAL = "central"
    """The paper's: T2 and ADC in the central 96 x 96 x 60 mm, each scaled from 0 to 1."""
    GLAND = "gland"
    """All three scans around the gland, scaled by a `Normalisation`."""


class Normalisation(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How gland framing scales the scans.

    Attributes:
        reference_mm: The neighbourhood of the gland, as (x, y, z), that sets the scale of the T2 and high-b scans.
        percentile: Each of those two is divided by this percentile of its values there.
        adc_unit: The ADC, in 10⁻⁶ mm²/s, that becomes 1.
        ceilings: The largest normalised value of the T2, ADC and high-b scans.
    """

    reference_mm: tuple[Positive, Positive, Positive] = (80.0, 80.0, 39.0)
    percentile: Annotated[float, Meta(ge=1, le=100)] = 90.0
    adc_unit: Positive = 1000.0
    ceilings: tuple[Positive, Positive, Positive] = (3.0, 3.5, 5.0)


class Search(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How much of an exam gland framing looks at when it predicts. Less is faster. Training does not use these.

    Attributes:
        first_look_mm: The gland is first sought in a central square this wide, and only if need be in the whole scan.
        smallest_window_mm: The least width of what the ensemble sees around the gland.
        clear_below: A slice in which the first two networks put no lesion probability over this gets no further ones.
    """

    first_look_mm: Annotated[float, Meta(ge=64, le=192)] = 192.0
    smallest_window_mm: Annotated[float, Meta(ge=32, le=192)] = 96.0
    clear_below: Annotated[float, Meta(ge=0, le=1)] = 0.0


class View(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a network sees.

    Attributes:
        dimensions: 2 for a network of slices, 3 for one of volumes.
        spacing: The voxel size in millimetres, as (x, y, z).
        neighbours: How many slices on each side come with a slice, as further input channels.
        flip_averaging: Predict the left-right mirror image too, and average the two.
    """

    framing: Framing = Framing.CENTRAL
    dimensions: Literal[2, 3] = 2
    spacing: tuple[Pixel, Pixel, Thickness] = (1.0, 1.0, 3.0)
    neighbours: Annotated[int, Meta(ge=0, le=3)] = 0
    flip_averaging: bool = False
    normalisation: Normalisation = field(default_factory=Normalisation)
    search: Search = field(default_factory=Search)

    def __post_init__(self) -> None:
        if self.spacing[0] != self.spacing[1]:
            raise ValueError("pixels must be square, so the first two numbers of the spacing must be equal")

    @property
    def scans(self) -> int:
        """How many of the T2, ADC and high-b scans it sees."""
        return 3 if self.framing is Framing.GLAND else 2

    @property
    def channels(self) -> int:
        """The network's input channels: the scans of the lowest neighbouring slice, then those of the next."""
        return self.scans * (1 + 2 * self.neighbours)
