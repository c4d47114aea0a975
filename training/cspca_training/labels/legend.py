"""What the labels in masks and scribble files mean."""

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
    PERIPHERAL_ZONE = "pz"
    TRANSITION_ZONE = "tz"
    BENIGN = "benign"
    IGNORE = "ignore"


_NAMES = {
    Meaning.LESION: ("lesion", "lesions", "tumor", "tumour", "cancer", "prostate cancer", "pca", "cspca"),
    Meaning.GLAND: ("gland", "prostate", "prostate gland", "whole gland"),
    Meaning.PERIPHERAL_ZONE: ("pz", "peripheral zone", "peripheral zone of the prostate"),
    Meaning.TRANSITION_ZONE: ("tz", "transition zone", "transition zone of the prostate", "central gland"),
    Meaning.BENIGN: ("benign", "benign lesion", "normal"),
    Meaning.IGNORE: ("background",),
}
PLAIN_NAMES = {name: meaning for meaning, names in _NAMES.items() for name in names}
ANY_OTHER = "*"
RUNNING_NUMBER = re.compile(r"(?<=.)[\s_-]+\d+$|(?<=\D)\d+$")


@dataclass(frozen=True)
class Legend:
    """The user's meanings of label values, segment names and point labels, in lower case."""

    meanings: Mapping[str, Meaning] = field(default_factory=dict)

    @classmethod
    def parse(cls, entries: Iterable[str]) -> Self:
        """From entries such as `1=lesion` or `Segment_2=gland`."""
        meanings: dict[str, Meaning] = {}
        for entry in entries:
            label, equals, meaning = (part.strip() for part in entry.casefold().rpartition("="))
            if not equals or meaning not in set(Meaning):
                raise InputError(f"--map {entry} is not understood: write LABEL= and one of {', '.join(Meaning)}.")
            if meanings.setdefault(label, Meaning(meaning)) != meaning:
                raise InputError(f"--map gives the label {label} two meanings: keep one.")
        return cls(meanings)

    def names_only(self) -> Self:
        """The legend without `*` and numbers, which hold for one kind of file alone."""
        named = {key: meaning for key, meaning in self.meanings.items() if key != ANY_OTHER and not key.isdigit()}
        return type(self)(named)

    def key_for(self, label: str) -> str | None:
        """The user's entry for a label: as it is, or less one running number, so that `F_1-2` is `F_1` and not `F`."""
        name = label.strip().casefold()
        keys = [name, RUNNING_NUMBER.sub("", name)]
        if family(name) in PLAIN_NAMES:
            keys.append(family(name))
        return next((key for key in keys if key in self.meanings), None)

    def meaning(self, *labels: str) -> Meaning | None:
        """What something with these labels is. The user's entries come first, then plain names, and `*` last."""
        given = [self.meanings[key] for key in map(self.key_for, labels) if key is not None]
        plain = [PLAIN_NAMES[name] for name in map(family, labels) if name in PLAIN_NAMES]
        return next(iter(given + plain), self.meanings.get(ANY_OTHER))


NO_LEGEND = Legend()


def family(label: str) -> str:
    """A label's words in lower case, less any numbers at its end. A plain number has none."""
    return " ".join(re.sub(r"[\d\s_-]+$", "", label).casefold().replace("_", " ").split())


def unknown_label(label: str, path: Path) -> InputError:
    """The refusal of a label with no meaning. It suggests the entry that covers a whole point list."""
    key = re.sub(r"(?<=.)-\d+$", "", label)
    return InputError(
        f"{path} has the label {label!r}, whose meaning is unknown: add --map '{key}=lesion', =gland or =ignore."
    )
