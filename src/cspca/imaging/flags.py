"""Reasons not to rely on a result."""

from dataclasses import dataclass
from enum import StrEnum

from cspca.imaging.scans import Scan

ALLOW_DOUBTS = "If you have checked the scans, --allow-doubts (in Python, allow_doubts=True) scores them with a flag."


class Flag(StrEnum):
    """What is wrong with the view of the gland. A result that has one of these is still written."""

    NO_GLAND = (
        "No prostate was found in view, so this is not a negative result: "
        "check that the scans are the axial T2 and the ADC map of a prostate."
    )
    GLAND_CUT_OFF = "The prostate reaches the edge of the scan, so part of it may not have been examined."


@dataclass(frozen=True)
class Doubt:
    """Why a scan may not be what it is given as. `reason` ends a sentence that begins with the scan's name."""

    scan: Scan
    reason: str

    def sentence(self, source: str | None = None) -> str:
        return f"{source or f'The {self.scan.noun}'} {self.reason}"
