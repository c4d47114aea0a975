"""3D Slicer's point lists."""

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from cspca.errors import InputError

MARKUP_SUFFIXES = (".mrk.json", ".fcsv")
FCSV_SYSTEMS = {"0": "RAS", "1": "LPS", "RAS": "RAS", "LPS": "LPS"}
FCSV_POSITION, FCSV_LABEL, FCSV_STATUS = slice(1, 4), 11, 14
FCSV_PLACED = "2"


@dataclass(frozen=True)
class Point:
    label: str
    position: tuple[float, ...]
    """In patient space."""


class _ControlPoint(msgspec.Struct, rename="camel"):
    label: str = ""
    position: tuple[float, float, float] | Literal[""] | None = None
    position_status: Literal["defined", "preview", "undefined", "missing"] = "defined"


class _Markup(msgspec.Struct, rename="camel"):
    type: str
    control_points: list[_ControlPoint] = []
    coordinate_system: Literal["LPS", "RAS"] = "LPS"


class _MarkupFile(msgspec.Struct):
    markups: list[_Markup]


def read_points(path: Path) -> list[Point]:
    """The placed points of a `.mrk.json` or `.fcsv` file."""
    parse = _fcsv_points if path.suffix.lower() == ".fcsv" else _json_points
    try:
        return list(parse(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, csv.Error) as cause:
        raise InputError(f"{path} cannot be read as a point list ({cause}): save one again from Slicer.") from cause


def _json_points(text: str) -> Iterator[Point]:
    for markup in msgspec.json.decode(text, type=_MarkupFile).markups:
        if markup.type != "Fiducial":
            raise ValueError(f"it holds a {markup.type}, whose points need not lie inside what it marks")
        for point in markup.control_points:
            if point.position and point.position_status == "defined":
                yield _point(point.label, *point.position, system=markup.coordinate_system)


def _fcsv_points(text: str) -> Iterator[Point]:
    header = re.search(r"^# *CoordinateSystem *= *(\w+)", text, re.MULTILINE)
    if not header or header[1] not in FCSV_SYSTEMS:
        raise ValueError("its header names neither RAS nor LPS")
    for row in csv.reader(line for line in text.splitlines() if line.strip(", ") and not line.startswith("#")):
        if len(row) <= FCSV_LABEL:
            raise ValueError("a row has too few values between commas")
        if any(row[FCSV_POSITION]) and row[FCSV_STATUS : FCSV_STATUS + 1] in ([], [""], [FCSV_PLACED]):
            yield _point(row[FCSV_LABEL], *map(float, row[FCSV_POSITION]), system=FCSV_SYSTEMS[header[1]])


def _point(label: str, *position: float, system: str) -> Point:
    if not all(map(math.isfinite, position)):
        raise ValueError(f"the point {label!r} has no finite position")
    x, y, z = position
    return Point(label, (-x, -y, z) if system == "RAS" else (x, y, z))
