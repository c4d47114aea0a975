"""The score from which a candidate is called suspicious."""

from typing import Annotated

from msgspec import Meta, Struct


class ThresholdEvidence(Struct, frozen=True, kw_only=True):
    """How a threshold did on cases that the networks had not trained on.

    Attributes:
        aimed_sensitivity: What it was set for.
        detected: How many of the `positives` had a candidate at or above it.
        cleared: How many of the `negatives` had none.
        cases: What was counted, as a plural noun phrase, such as "held-out exams" or "simulated held-out exams".
    """

    aimed_sensitivity: float
    detected: int
    positives: int
    cleared: int
    negatives: int
    cases: str


class Threshold(Struct, frozen=True, kw_only=True):
    """One that the user gave has no `evidence`."""

    score: Annotated[float, Meta(ge=0, le=1)]
    evidence: ThresholdEvidence | None = None
