"""The three scans of a biparametric exam."""

from enum import StrEnum

from msgspec import Struct

FINEST_DIFFUSION_MM = 0.8
"""A scan with coarser pixels than this looks like a diffusion scan, and not like a T2."""


class Scan(StrEnum):
    T2W = "t2w"
    ADC = "adc"
    HBV = "hbv"

    @property
    def channel(self) -> int:
        """Its place in arrays that stack the scans."""
        return list(Scan).index(self)

    @property
    def noun(self) -> str:
        return {Scan.T2W: "axial T2", Scan.ADC: "ADC map", Scan.HBV: "high b-value scan"}[self]


class ChosenInput(Struct, frozen=True, kw_only=True):
    """The file or series that serves as one scan, why, and what else could have. Nothing in it names a patient."""

    source: str
    reason: str
    alternatives: tuple[str, ...] = ()
