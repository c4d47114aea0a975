"""Changing a marks file.

A page sends what the reader changed, never all that it shows. So a page that is out of date cannot undo another's work.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from filelock import FileLock
from msgspec import Struct

from cspca.review.marks import MARKS_FOLDER, Mark, Marks, Rejected, ReviewedExam, ReviewStatus, marks_path, read_marks
from cspca.system.storage import whole_file

LOCK_NAME = ".lock"
LOCK_TIMEOUT_S = 10


class Edit(Struct, frozen=True, kw_only=True):
    """One thing that a reader did.

    Attributes:
        id: Tells an edit that is sent again from a new one.
        marks: The marks to put in, by identifier, and None for those to erase.
        yields: Whether marks that are there already stand, as they do against a verdict on all candidates at once.
        status: None leaves it as it is, if the marks allow that.
    """

    id: str
    candidates_hidden: bool
    marks: dict[str, Mark | None] = {}
    yields: bool = False
    status: ReviewStatus | None = None


@dataclass(frozen=True)
class MarksStore:
    """The marks files of an output folder."""

    results: Path
    _applied: set[str] = field(default_factory=set)

    def read(self, exam: ReviewedExam) -> Marks:
        """An exam's marks, which are none until the first edit."""
        path = marks_path(self.results, exam.case, exam.voxel_hash)
        if path.exists():
            return read_marks(path)
        return Marks(exam=exam, status=ReviewStatus.UNFINISHED, candidates_hidden=True, marks={})

    def save(self, exam: ReviewedExam, edits: Sequence[Edit]) -> Marks:
        """Apply the edits that are new, and return the marks once they are on the disk."""
        with FileLock(self.results / MARKS_FOLDER / LOCK_NAME, timeout=LOCK_TIMEOUT_S):
            marks = self.read(exam)
            new = [edit for edit in edits if edit.id not in self._applied]
            for edit in new:
                marks = edited(marks, edit)
            if new:
                _write(marks, marks_path(self.results, exam.case, exam.voxel_hash))
            self._applied.update(edit.id for edit in new)
        return marks


def edited(before: Marks, edit: Edit) -> Marks:
    merged = edit.marks | before.marks if edit.yields else before.marks | edit.marks
    marks = {name: mark for name, mark in merged.items() if mark}
    has_lesion = any(not isinstance(mark, Rejected) for mark in marks.values())
    status = edit.status or before.status
    if status is (ReviewStatus.CLEAR if has_lesion else ReviewStatus.POSITIVE):
        status = ReviewStatus.UNFINISHED
    hidden = before.candidates_hidden and edit.candidates_hidden
    return Marks(exam=before.exam, status=status, candidates_hidden=hidden, marks=marks)


def _write(marks: Marks, path: Path) -> None:
    with whole_file(path) as partial, partial.open("wb") as file:
        file.write(msgspec.json.encode(marks) + b"\n")
        file.flush()
        os.fsync(file.fileno())  # results can be made again after a power cut, and marks cannot
