"""The marks that a reader made on one exam, and their file `marks/<case>.<hash>.json` in an output folder.

Marks lie in DICOM patient space (LPS, in millimetres) and name their exam by its voxels. They stand by themselves:
nothing in them refers to a result, which the next `cspca predict` may replace.
"""

from enum import StrEnum
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import ArrayLike

from cspca.errors import InputError
from cspca.imaging.geometry import Floats, Geometry, Region, union
from cspca.imaging.scans import Scan
from cspca.system.storage import read_versioned
from cspca.writers.report.extent import Extent

FORMAT_VERSION = 1
MARKS_FOLDER = "marks"
STROKE_STEP_MM = 0.1
"""A stroke is followed in steps this short, so that it skips no voxel."""
LONGEST_STROKE_MM = 10_000.0
SAME_PLACE_MM = 1.0

Point = tuple[float, float, float]


class ReviewStatus(StrEnum):
    UNFINISHED = "unfinished"
    """Unlabelled, whatever marks it has."""
    SKIPPED = "skipped"
    """Unlabelled too."""
    POSITIVE = "positive"
    """Finished, with at least one lesion."""
    CLEAR = "clear"
    """Finished, with none."""


class Stroke(Struct, frozen=True, kw_only=True, tag="stroke", tag_field="kind"):
    """A line that the reader drew inside a lesion, on one slice of `scan`. A dot is a stroke of one point."""

    scan: Scan
    points_mm: Annotated[tuple[Point, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if np.linalg.norm(np.diff(self.points_mm, axis=0), axis=1).sum() > LONGEST_STROKE_MM:
            raise ValueError(f"a stroke must be shorter than {LONGEST_STROKE_MM:.0f} mm")

    def points(self) -> Floats:
        """Points (n, 3) in patient space, all along the line."""
        corners = np.array(self.points_mm)
        pieces = [corners[:1]]
        for start, end in pairwise(corners):
            steps = int(np.linalg.norm(end - start) / STROKE_STEP_MM) + 1
            pieces.append(np.linspace(start, end, steps + 1)[1:])
        return np.concatenate(pieces)


class Verdict(Struct, frozen=True, kw_only=True, tag_field="kind"):
    """A candidate that the model with the digest `proposed_by` gave this `score`, and that the reader judged."""

    proposed_by: str
    score: float
    extent: Extent


class Accepted(Verdict, frozen=True, kw_only=True, tag="accepted"):
    """A lesion. The reader vouches for its place and not for its border, so only its `core` is a label."""

    core: Extent

    def points(self) -> Floats:
        """Points (n, 3) in patient space: the centres of the core's voxels."""
        return self.core.points()


class Rejected(Verdict, frozen=True, kw_only=True, tag="rejected"):
    """Benign, all through its extent."""


Mark = Stroke | Accepted | Rejected


class ReviewedExam(Struct, frozen=True, kw_only=True):
    """Which exam marks belong to: its case's name at the time, its `Exam.voxel_hash`, and the middle of its T2."""

    case: Annotated[str, Meta(pattern=r"\A[^./\\\x00][^/\\\x00]*\Z")]
    voxel_hash: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
    centre_mm: Point

    def matches(self, voxel_hash: str | None, t2w: Geometry) -> bool:
        """Whether a T2 has the same voxels, and lies at the same place."""
        return voxel_hash == self.voxel_hash and self.is_at(t2w.centre)

    def is_at(self, centre_mm: ArrayLike) -> bool:
        return bool(np.linalg.norm(np.subtract(centre_mm, self.centre_mm)) < SAME_PLACE_MM)


class Marks(Struct, frozen=True, kw_only=True):
    """The content of a marks file.

    Attributes:
        candidates_hidden: Whether the model's candidates were hidden at every change, so that the marks are unbiased.
        marks: By an identifier that means nothing.
    """

    format_version: int = FORMAT_VERSION
    exam: ReviewedExam
    status: ReviewStatus
    candidates_hidden: bool
    marks: dict[str, Mark]

    def __post_init__(self) -> None:
        if self.is_finished and bool(self.scribbles) != (self.status is ReviewStatus.POSITIVE):
            raise ValueError("a positive exam must have a lesion mark, and a clear exam none")

    @property
    def is_finished(self) -> bool:
        """Whether the exam is labelled."""
        return self.status in (ReviewStatus.POSITIVE, ReviewStatus.CLEAR)

    @property
    def scribbles(self) -> list[Stroke | Accepted]:
        """All that marks a lesion. One lesion may have several."""
        return [mark for mark in self.marks.values() if not isinstance(mark, Rejected)]

    def benign_on(self, grid: Geometry) -> Region:
        """The rejected candidates on a grid, but for those in which the reader also marked a lesion."""
        rejected = [mark.extent for mark in self.marks.values() if isinstance(mark, Rejected)]
        for scribble in self.scribbles:
            points = scribble.points()
            rejected = [extent for extent in rejected if not extent.holds(points).any()]
        return union(extent.on(grid) for extent in rejected)


def marks_path(results: Path, case: str, voxel_hash: str) -> Path:
    """Where an exam's marks are kept. Other scans that later get the same case name get a file of their own."""
    return results / MARKS_FOLDER / f"{case}.{voxel_hash[:8]}.json"


def marks_files(results: str | PathLike[str]) -> list[Path]:
    """The marks files of an output folder."""
    return sorted(Path(results).glob(f"{MARKS_FOLDER}/[!.]*.*.json"))


def read_marks(path: str | PathLike[str]) -> Marks:
    return read_versioned(Path(path), Marks, newest=FORMAT_VERSION, error=InputError)
