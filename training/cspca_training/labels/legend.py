"""What the labels in scribble files mean."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Self

from cspca.errors import InputError


class Meaning(StrEnum):
    LESION = "lesion"
    GLAND = "gland"
    IGNORE = "ignore"


PLAIN_NAMES = {
    **dict.fromkeys(["lesion", "tumor", "tumour", "cancer", "cspca"], Meaning.LESION),
    **dict.fromkeys(["gland", "prostate"], Meaning.GLAND),
}
ANY_OTHER = "*"


@dataclass(frozen=True)
class Legend:
    """The user's meanings of label values, segment names and point labels. A number never has one by default."""

    meanings: Mapping[str, Meaning] = field(default_factory=dict)

    @classmethod
    def parse(cls, entries: Iterable[str]) -> Self:
        """From entries such as `1=lesion` or `Segment_2=gland`."""
        meanings: dict[str, Meaning] = {}
        for entry in entries:
            label, equals, meaning = (part.strip() for part in entry.casefold().rpartition("="))
            if not equals or meaning not in set(Meaning):
                raise InputError(f"--map {entry} is not understood: write LABEL=lesion, LABEL=gland or LABEL=ignore.")
            if meanings.setdefault(label, Meaning(meaning)) != meaning:
                raise InputError(f"--map gives the label {label} two meanings: keep one.")
        return cls(meanings)

    def meaning(self, label: str, path: Path) -> Meaning:
        """Look a label up as it is, and then without a running number, as in Slicer's `F-12`."""
        known = {**PLAIN_NAMES, **self.meanings}
        name = label.strip().casefold()
        for key in (name, re.sub(r"(?<=\D)[\d\s_-]+$", "", name), ANY_OTHER):
            if key in known:
                return known[key]
        family = re.sub(r"(?<=.)-\d+$", "", label)
        raise InputError(
            f"{path} has the label {label!r}, whose meaning is unknown: add --map '{family}=lesion', =gland or =ignore."
        )
