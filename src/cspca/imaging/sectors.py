"""The words of PI-RADS v2.1 for where in the gland a lesion lies."""

from enum import StrEnum


class Side(StrEnum):
    """The patient's side, from the middle of the gland."""

    LEFT = "left"
    RIGHT = "right"
    MIDLINE = "midline"


class Level(StrEnum):
    """Thirds of the gland's length, from head to foot."""

    BASE = "base"
    MID = "mid"
    APEX = "apex"


class Zone(StrEnum):
    """The peripheral zone, or the transition zone, which here takes in the central zone and the anterior stroma."""

    PERIPHERAL = "PZ"
    TRANSITION = "TZ"


class Sector(StrEnum):
    """A sector of one side and level."""

    PZ_ANTERIOR = "PZa"
    PZ_POSTEROLATERAL = "PZpl"
    PZ_POSTEROMEDIAL = "PZpm"
    TZ_ANTERIOR = "TZa"
    TZ_POSTERIOR = "TZp"
    ANTERIOR_STROMA = "AS"
    CENTRAL_ZONE = "CZ"
    """At the base only."""
