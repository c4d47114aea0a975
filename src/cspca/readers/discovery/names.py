"""Case names that are safe as folder names on any system, and that no two cases share."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from cspca.readers.cases import CaseSource, short_hash

LONGEST_NAME_BYTES = 150
RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*\.(csv|html|json|lock|log)", re.IGNORECASE)
"""Windows' device names, and names that a batch's own files could have."""


def safe_name(text: str) -> str:
    """Letters, digits, `_`, `-` and `.`, starting with a letter or digit."""
    name = re.sub(r"[^\w.-]+", "_", unicodedata.normalize("NFC", text)).lstrip("._-")
    name = name.encode()[:LONGEST_NAME_BYTES].decode(errors="ignore").rstrip("._") or "case"
    return f"{name.replace('.', '_')}_" if RESERVED.fullmatch(name) else name


def with_unique_names(cases: Sequence[CaseSource], places: Sequence[str]) -> list[CaseSource]:
    """Make names safe. Cases that would share one are named by their place in the input, or else by its hash too."""
    names = [safe_name(case.name) for case in cases]
    names = _unshared(names, [safe_name(place) for place in places])
    names = _unshared(names, [f"{name}-{short_hash(place, 8)}" for name, place in zip(names, places, strict=True)])
    while len(set(map(str.casefold, names))) < len(names):
        names = _unshared(names, [f"{name}-{index + 1}" for index, name in enumerate(names)])
    return [replace(case, name=name) for case, name in zip(cases, names, strict=True)]


def _unshared(names: list[str], longer: list[str]) -> list[str]:
    counts = Counter(map(str.casefold, names))
    return [name if counts[name.casefold()] == 1 else other for name, other in zip(names, longer, strict=True)]
