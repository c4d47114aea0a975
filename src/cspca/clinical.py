"""What is known about a patient besides the scans."""

from msgspec import Struct


class Clinical(Struct, frozen=True, kw_only=True):
    """Clinical values, all optional: PSA in ng/mL, PSA density in ng/mL², prostate volume in mL."""

    psa: float | None = None
    psa_density: float | None = None
    prostate_volume: float | None = None

    @property
    def density(self) -> float | None:
        """The reported PSA density, or else PSA over volume. Zero and negative values count as missing."""
        if self.psa_density and self.psa_density > 0:
            return self.psa_density
        if self.psa and self.prostate_volume and min(self.psa, self.prostate_volume) > 0:
            return self.psa / self.prostate_volume
        return None
