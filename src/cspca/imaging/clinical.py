"""What is known about a patient besides the scans, and which values are plausible."""

import math
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from numbers import Real

from msgspec import Struct
from msgspec.structs import force_setattr

from cspca.errors import InputError

MOST_LONE_DENSITY = 3.0
"""In ng/mL². A higher density with no PSA to bear it out is most likely the PSA itself."""
DENSITY_ROUNDING = 0.005
MOST_DISAGREEMENT = 2.0
"""By what factor a given density may differ from PSA over volume: either may come from an earlier visit."""


@dataclass(frozen=True)
class Quantity:
    """A clinical measurement, with its unit and the range in which it is believed."""

    noun: str
    unit: str
    least: float
    most: float

    def checked(self, value: object) -> float | None:
        """The value as a plausible number. NaN, zero and negative values are the usual codes for a missing one."""
        if value is None:
            return None
        if isinstance(value, bool) or not isinstance(value, Real | Decimal):
            raise InputError(f"The {self.noun} {value!r} is not a number: give it in {self.unit}, or give None.")
        number = float(value)
        if math.isnan(number) or number <= 0:
            return None
        if not self.least <= number <= self.most:
            raise InputError(
                f"The {self.noun} of {number:g} is outside the plausible {self.least:g} to {self.most:g} {self.unit}: "
                "check its unit, or leave it out."
            )
        return number


PSA = Quantity("PSA", "ng/mL", 0.001, 3000)
PSA_DENSITY = Quantity("PSA density", "ng/mL²", 0.00001, 100)
PROSTATE_VOLUME = Quantity("prostate volume", "mL", 4, 1000)
AGE = Quantity("age", "years", 18, 120)
QUANTITIES = {"psa": PSA, "psa_density": PSA_DENSITY, "prostate_volume": PROSTATE_VOLUME, "age": AGE}
"""By their field in `Clinical`."""


class DensitySource(StrEnum):
    """Where a PSA density came from."""

    GIVEN = "given"
    GIVEN_VOLUME = "PSA over the given volume"
    MEASURED_VOLUME = "PSA over the measured volume"


class Clinical(Struct, frozen=True, kw_only=True):
    """Clinical values, all optional: PSA in ng/mL, PSA density in ng/mL², prostate volume in mL, age in years.

    Raises:
        InputError: A value is not a number, is implausible, or contradicts the others.
    """

    psa: float | None = None
    psa_density: float | None = None
    prostate_volume: float | None = None
    age: float | None = None

    def __post_init__(self) -> None:
        for name, quantity in QUANTITIES.items():
            force_setattr(self, name, quantity.checked(getattr(self, name)))
        if self.psa_density:
            _check_density(self.psa_density, psa=self.psa, volume=self.prostate_volume)
        elif self.psa and self.prostate_volume:
            PSA_DENSITY.checked(self.psa / self.prostate_volume)

    @property
    def density(self) -> float | None:
        """The PSA density that these values give by themselves."""
        return self.density_given(None)[0]

    def density_given(self, measured_volume_ml: float | None) -> tuple[float | None, DensitySource | None]:
        """The given PSA density, or else PSA over the given volume, or else PSA over the gland that was measured."""
        if self.psa_density:
            return self.psa_density, DensitySource.GIVEN
        if self.psa and self.prostate_volume:
            return self.psa / self.prostate_volume, DensitySource.GIVEN_VOLUME
        if self.psa and measured_volume_ml:
            return self.psa / measured_volume_ml, DensitySource.MEASURED_VOLUME
        return None, None


def _check_density(density: float, *, psa: float | None, volume: float | None) -> None:
    """Refuse a density that is not the PSA over the given volume or, without one, over any plausible volume."""
    if not psa:
        if density > MOST_LONE_DENSITY:
            raise InputError(f"The PSA density of {density:g} looks like a PSA: check it, and give the PSA beside it.")
        return
    smallest, largest = PROSTATE_VOLUME.least, PROSTATE_VOLUME.most
    if volume:
        smallest, largest = volume / MOST_DISAGREEMENT, volume * MOST_DISAGREEMENT
    if not psa / largest - DENSITY_ROUNDING <= density <= psa / smallest + DENSITY_ROUNDING:
        gland = f"{volume:g} mL" if volume else "any plausible volume"
        raise InputError(f"The PSA density of {density:g} is not a PSA of {psa:g} over {gland}: correct one of them.")
