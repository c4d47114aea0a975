"""Cases that stay out of a data set."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from cspca.errors import InputError
from cspca_training.labels.labelling import Unlabelled
from cspca_training.labels.masks import AnatomyInMask


class Reason(StrEnum):
    NOT_IN_SPLITS = "not in the splits"
    UNLABELLED = "unlabelled"
    FAILED = "failed"


@dataclass(frozen=True)
class Exclusion:
    """A case that is left out.

    Attributes:
        detail: A sentence that gives the cause and the next step.
        marks_anatomy: Whether the cause is a lesion mask that holds the gland or a zone.
    """

    name: str
    reason: Reason
    detail: str
    marks_anatomy: bool = False

    @classmethod
    def of(cls, name: str, error: InputError) -> Self:
        reason = Reason.UNLABELLED if isinstance(error, Unlabelled) else Reason.FAILED
        return cls(name, reason, str(error), marks_anatomy=isinstance(error, AnatomyInMask))
