"""Cases that stay out of a data set."""

from dataclasses import dataclass
from enum import StrEnum


class Reason(StrEnum):
    NOT_IN_SPLITS = "not in the splits"
    UNLABELLED = "unlabelled"
    FAILED = "failed"


@dataclass(frozen=True)
class Exclusion:
    """`detail` is a sentence that gives the cause and the next step."""

    name: str
    reason: Reason
    detail: str
