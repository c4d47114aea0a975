"""Scribbles as ITK-SNAP and 3D Slicer save them. Every form is first brought to the voxels of the T2."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cspca.errors import InputError
from cspca.imaging.geometry import NOTHING, Floats, Geometry, Region, union
from cspca_training.labels.drawing import Drawing, ScanGrids
from cspca_training.labels.grids import nearest_voxels
from cspca_training.labels.legend import Legend, Meaning, unknown_label
from cspca_training.labels.markups import MARKUP_SUFFIXES, read_points
from cspca_training.labels.masks import ZONES, mask_stem
from cspca_training.labels.segments import read_segmentation


@dataclass(frozen=True, kw_only=True)
class Scribbles:
    """Marks on the T2's grid. `proposed` counts the lesion scribbles that a model proposed."""

    lesion: Region = NOTHING
    gland: Region = NOTHING
    benign: Region = NOTHING
    proposed: int = 0

    def __or__(self, other: "Scribbles") -> "Scribbles":
        return Scribbles(
            lesion=union([self.lesion, other.lesion]),
            gland=union([self.gland, other.gland]),
            benign=union([self.benign, other.benign]),
            proposed=self.proposed + other.proposed,
        )


def scribble_files(folder: Path) -> dict[str, tuple[Path, ...]]:
    """The files `<case>.<suffix>` and `<case>/<any name>.<suffix>` in a folder, by case."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder: give --scribbles the folder that holds the scribble files.")
    files = defaultdict(list)
    for path in sorted([*folder.glob("*"), *folder.glob("[!.]*/*")]):
        stem = scribble_stem(path)
        if stem:
            files[stem if path.parent == folder else path.parent.name].append(path)
    return {case: tuple(paths) for case, paths in files.items()}


def scribble_stem(path: Path) -> str | None:
    """A file's name without its suffix, or None if it is hidden or no scribble file."""
    for suffix in MARKUP_SUFFIXES:
        if path.name.lower().endswith(suffix) and not path.name.startswith("."):
            return path.name[: -len(suffix)]
    return mask_stem(path)


def labels_in(path: Path) -> set[str]:
    """Every label that a scribble file or a mask has."""
    if _is_point_list(path):
        return {point.label for point in read_points(path)}
    return {label for segment in read_segmentation(path).segments for label in segment.labels}


def read_scribbles(paths: Iterable[Path], legend: Legend, grids: ScanGrids) -> Scribbles:
    """All the marks in one case's files."""
    regions = defaultdict(list)
    for path in paths:
        for labels, marks in _marks(path, grids):
            meaning = legend.meaning(*labels)
            if meaning is None:
                raise unknown_label(labels[0], path)
            if meaning is not Meaning.IGNORE:
                regions[Meaning.GLAND if meaning in ZONES else meaning].append(on_t2w(marks, grids.t2w, path))
    return Scribbles(
        lesion=union(regions[Meaning.LESION]),
        gland=union(regions[Meaning.GLAND]),
        benign=union(regions[Meaning.BENIGN]),
    )


def on_t2w(marks: Drawing | Floats, t2w: Geometry, path: Path) -> Region:
    """The T2's voxels under a drawing, or under points (n, 3) of patient space."""
    if not t2w.holds(marks.points if isinstance(marks, Drawing) else marks).all():
        raise InputError(f"{path} has marks outside the T2 scan: check that it was drawn on this exam.")
    return marks.traced(t2w) if isinstance(marks, Drawing) else nearest_voxels(marks, t2w)


def _marks(path: Path, grids: ScanGrids) -> Iterator[tuple[tuple[str, ...], Drawing | Floats]]:
    """The labels of each mark in a file, with its voxels or its point."""
    if _is_point_list(path):
        for point in read_points(path):
            yield (point.label,), np.array([point.position])
        return
    found = read_segmentation(path, scan=grids.t2w)
    for segment in found.segments:
        if segment.region.voxels:
            yield segment.labels, grids.aligned(Drawing(segment.region, found.geometry))


def _is_point_list(path: Path) -> bool:
    return path.name.lower().endswith(MARKUP_SUFFIXES)
