"""What a batch is made of."""

from dataclasses import astuple, dataclass
from typing import Self

from cspca_training.recipes.sections import Insertion

LESION_SHARE = 0.5
OTHER_SHARE, MOST_OVERSAMPLING = 0.35, 3.0
"""With insertion, how many of the samples without a lesion show no healthy gland either, unless such samples are rare.

In 3D nearly every sample shows some gland, and the few that do not must not fill every batch.
"""
NAMES = ("simulated lesions", "simulated benign findings", "healthy gland", "real lesions", "no gland or not read")


@dataclass(frozen=True, kw_only=True)
class Mix:
    """Each kind of sample's share of a batch. The shares sum to 1, and a batch holds the kinds in this order.

    Attributes:
        simulated_lesions: Real gland with a lesion painted in.
        benign_findings: Real gland with a benign look-alike painted in.
        healthy_gland: Real gland that is known to be lesion-free, or holds a candidate that a reader rejected.
        real_lesions: Samples with a marked lesion.
        other: Samples with no gland, and those that no reader has judged.
    """

    simulated_lesions: float
    benign_findings: float
    healthy_gland: float
    real_lesions: float
    other: float

    @classmethod
    def of(cls, insertion: Insertion | None, *, positive_exams: int, healthy: int, other: int) -> Self:
        """Half with a lesion, and half without. All that is simulated fades by even_at / (even_at + positive exams).

        Without insertion, `healthy` and `other` samples come in proportion to their numbers.
        """
        simulated = insertion.even_at / (insertion.even_at + positive_exams) if insertion else 0.0
        benign = insertion.look_alike_share * simulated if insertion else 0.0
        natural = other / max(healthy + other, 1)
        gland = 1 - (min(OTHER_SHARE, MOST_OVERSAMPLING * natural) if insertion else natural)
        return cls(
            simulated_lesions=LESION_SHARE * simulated,
            benign_findings=(1 - LESION_SHARE) * gland * benign,
            healthy_gland=(1 - LESION_SHARE) * gland * (1 - benign),
            real_lesions=LESION_SHARE * (1 - simulated),
            other=(1 - LESION_SHARE) * (1 - gland),
        )

    @property
    def shares(self) -> tuple[float, ...]:
        return astuple(self)

    @property
    def benign_chance(self) -> float:
        """How often lesion-free gland gets a benign finding. A simulated lesion gets one beside it just as often."""
        return self.benign_findings and self.benign_findings / (self.benign_findings + self.healthy_gland)

    def among(self, available: list[bool]) -> Self:
        """The mix of only those kinds that there are samples for."""
        shares = [share * there for share, there in zip(self.shares, available, strict=True)]
        return type(self)(**{name: share / sum(shares) for name, share in zip(vars(self), shares, strict=True)})

    def __str__(self) -> str:
        return ", ".join(f"{100 * share:.0f} % {name}" for name, share in zip(NAMES, self.shares, strict=True) if share)
