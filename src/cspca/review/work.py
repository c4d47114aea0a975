"""What the review page is given: the list of exams, and one exam."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cspca.errors import CspcaError
from cspca.review.core import core_of
from cspca.review.marks import Accepted, Marks, ReviewedExam, ReviewStatus, marks_path, read_marks
from cspca.review.saving import MarksStore
from cspca.writers.report.viewer import VIEWER_NAME, ViewedLesion, ViewerData, read_viewer_data
from cspca.writers.result import RESULT_NAME, Result, read_result

UNSURE_SCORE = 0.5
"""Stands in for the threshold of a model that has none."""
UNREADABLE = "unreadable"


class Task(Struct, frozen=True):
    """A row of the work list. `status` is a `ReviewStatus`, "unreadable", or None if the exam has no marks file."""

    case: str
    status: str | None


class WorkList(Struct, frozen=True):
    """`left_out` names the cases whose results are damaged, or are from a release that wrote nothing for review."""

    tasks: list[Task]
    left_out: list[str]


class Proposal(Struct, frozen=True):
    """The mark that accepting a candidate makes. Its identifier is the same whenever the same voxels are proposed."""

    id: str
    mark: Accepted


class OpenExam(Struct, frozen=True, kw_only=True):
    """`proposals` are in the order of `view.lesions`."""

    view: ViewerData
    proposals: list[Proposal]
    marks: Marks


@dataclass(frozen=True, kw_only=True)
class Work:
    """An output folder under review. With `hide_candidates`, nothing that it gives depends on the candidates."""

    store: MarksStore
    hide_candidates: bool

    def work_list(self) -> WorkList:
        """The exams, with those first that the model is least sure of."""
        results, left_out = {}, []
        for path in sorted(self.store.results.glob(f"[!.]*/{RESULT_NAME}")):
            case = path.parent.name
            try:
                self._file(case, VIEWER_NAME)
                results[case] = read_result(self._file(case, RESULT_NAME))
            except CspcaError:
                left_out.append(case)
        cases = list(results)
        if not self.hide_candidates:
            cases.sort(key=lambda case: -uncertainty(results[case]))
        return WorkList([Task(case, self._status(case, results[case])) for case in cases], left_out)

    def open(self, case: str) -> OpenExam:
        view = read_viewer_data(self._file(case, VIEWER_NAME))
        if self.hide_candidates:
            view = replace(view, lesions=[])
        exam = ReviewedExam(case=case, voxel_hash=view.voxel_hash or "", centre_mm=view.centre_mm)
        marks = self.store.read(exam)
        if not marks.exam.is_at(view.centre_mm):
            path = marks_path(self.store.results, case, exam.voxel_hash)
            raise CspcaError(f"{path} was made when these scans lay elsewhere in patient space: move that file away.")
        return OpenExam(view=view, proposals=[_proposal(lesion, view.model) for lesion in view.lesions], marks=marks)

    def _status(self, case: str, result: Result) -> ReviewStatus | str | None:
        path = marks_path(self.store.results, case, result.voxel_hash or "")
        try:
            return read_marks(path).status if path.exists() else None
        except CspcaError:
            return UNREADABLE

    def _file(self, case: str, name: str) -> Path:
        """A case's file, which neither its name nor a link may put outside the output folder."""
        path = self.store.results / case / name
        with suppress(OSError):
            if path.is_file() and path.resolve().is_relative_to(self.store.results):
                return path
        raise CspcaError(f"{case} has no {name} in {self.store.results}: run cspca predict again.")


def uncertainty(result: Result) -> float:
    """How much an exam may teach: most if its top score lies at the threshold, and if the networks disagree."""
    if not result.is_determined:
        return -1.0
    threshold = result.threshold.score if result.threshold else UNSURE_SCORE
    top_score = max((lesion.score for lesion in result.lesions), default=0.0)
    disagreement = max((lesion.disagreement for lesion in result.lesions), default=0.0)
    return 1 - abs(top_score - threshold) + disagreement


def _proposal(lesion: ViewedLesion, model: str) -> Proposal:
    mark = Accepted(proposed_by=model, score=lesion.score, extent=lesion.extent, core=core_of(lesion.extent))
    return Proposal(hashlib.sha256(msgspec.json.encode(lesion.extent)).hexdigest()[:16], mark)
