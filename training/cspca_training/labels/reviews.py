"""The marks that were made in `cspca review`, as scribbles."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from cspca.imaging.geometry import Geometry, union
from cspca.review.marks import MARKS_FOLDER, Accepted, marks_files, read_marks
from cspca.writers.result import RESULT_NAME
from cspca_training.labels.scribble_files import Scribbles, on_t2w


def is_results_folder(folder: Path) -> bool:
    """Whether `cspca predict` wrote a folder, which `cspca review` may then have marked."""
    return (folder / MARKS_FOLDER).is_dir() or any(folder.glob(f"*/{RESULT_NAME}"))


def review_files(results: Path) -> dict[str, list[Path]]:
    """The marks files by case name. A name has several if other scans have taken it since."""
    files = defaultdict(list)
    for path in marks_files(results):
        files[path.name.rsplit(".", 2)[0]].append(path)
    return files


def read_review(paths: Iterable[Path], voxel_hash: str | None, t2w: Geometry) -> Scribbles | None:
    """The finished marks that were made on this very T2, or None if there are none. A clear exam has no lesion."""
    found = None
    for path in paths:
        marks = read_marks(path)
        if not (marks.is_finished and marks.exam.matches(voxel_hash, t2w)):
            continue
        cores = [mark.core.on(t2w) for mark in marks.scribbles if isinstance(mark, Accepted)]
        traced = [on_t2w(mark.points(), t2w, path) for mark in marks.scribbles]
        scribbles = Scribbles(lesion=union(cores + traced), benign=marks.benign_on(t2w), proposed=len(cores))
        found = found | scribbles if found else scribbles
    return found
