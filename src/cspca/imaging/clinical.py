"""What is known about a patient besides the scans."""

from enum import StrEnum

from msgspec import Struct


class DensitySource(StrEnum):
    """Where a PSA density came from."""

    GIVEN = "given"
    GIVEN_VOLUME = "PSA over the given volume"
    MEASURED_VOLUME = "PSA over the measured volume"


class Clinical(Struct, frozen=True, kw_only=True):
    """Clinical values, all optional: PSA in ng/mL, PSA density in ng/mL², prostate volume in mL, age in years."""

    psa: float | None = None
    psa_density: float | None = None
    prostate_volume: float | None = None
    age: float | None = None

    @property
    def density(self) -> float | None:
        """The PSA density that these values give by themselves."""
        return self.density_given(None)[0]

    def density_given(self, measured_volume_ml: float | None) -> tuple[float | None, DensitySource | None]:
        """The given PSA density, or else PSA over the given volume, or else PSA over the gland that was measured."""
        if self.psa_density and self.psa_density > 0:
            return self.psa_density, DensitySource.GIVEN
        if self.psa and self.psa > 0 and self.prostate_volume and self.prostate_volume > 0:
            return self.psa / self.prostate_volume, DensitySource.GIVEN_VOLUME
        if self.psa and self.psa > 0 and measured_volume_ml:
            return self.psa / measured_volume_ml, DensitySource.MEASURED_VOLUME
        return None, None
