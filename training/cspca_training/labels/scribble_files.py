"""Scribbles as ITK-SNAP and 3D Slicer save them. Every form is first brought to the voxels of the T2."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from cspca.errors import InputError
from cspca.imaging.geometry import Floats, Geometry, Region, union
from cspca.readers.volumes.images import read_image, read_volume
from cspca_training.labels.legend import Legend, Meaning
from cspca_training.labels.markups import MARKUP_SUFFIXES, read_points
from cspca_training.labels.masks import Drawing, label_values, mask_stem, nearest_voxels


@dataclass(frozen=True, kw_only=True)
class Scribbles:
    lesion: Drawing
    gland: Drawing


def scribble_files(folder: Path) -> dict[str, tuple[Path, ...]]:
    """The files `<case>.<suffix>` and `<case>/<any name>.<suffix>` in a folder, by case."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder: give --scribbles the folder that holds the scribble files.")
    files = defaultdict(list)
    for path in sorted([*folder.glob("*"), *folder.glob("[!.]*/*")]):
        if stem := scribble_stem(path.name):
            files[stem if path.parent == folder else path.parent.name].append(path)
    return {case: tuple(paths) for case, paths in files.items()}


def scribble_stem(name: str) -> str | None:
    """A file name without its suffix, or None if it is hidden or not that of a scribble file."""
    for suffix in MARKUP_SUFFIXES:
        if name.lower().endswith(suffix) and not name.startswith("."):
            return name[: -len(suffix)]
    return mask_stem(name)


def read_scribbles(paths: Iterable[Path], legend: Legend, t2w: Geometry) -> Scribbles:
    """All the marks in one case's files, on the T2's grid."""
    regions = defaultdict(list)
    for path in paths:
        for label, marks in _marks(path):
            if (meaning := legend.meaning(label, path)) is not Meaning.IGNORE:
                regions[meaning].append(_on_t2w(marks, t2w, path))
    return Scribbles(
        lesion=Drawing(union(regions[Meaning.LESION]), t2w), gland=Drawing(union(regions[Meaning.GLAND]), t2w)
    )


def _on_t2w(marks: Drawing | Floats, t2w: Geometry, path: Path) -> Region:
    if not t2w.holds(marks.points if isinstance(marks, Drawing) else marks).all():
        raise InputError(f"{path} has marks outside the T2 scan: check that it was drawn on this exam.")
    return marks.traced(t2w) if isinstance(marks, Drawing) else nearest_voxels(marks, t2w)


def _marks(path: Path) -> Iterable[tuple[str, Drawing | Floats]]:
    """Each label that a file uses, with its voxels or its points (n, 3) in patient space."""
    if path.name.lower().endswith(MARKUP_SUFFIXES):
        return [(point.label, np.array([point.position])) for point in read_points(path)]
    if path.suffix.lower() == ".nrrd" and (image := read_image(path)).HasMetaDataKey("Segment0_Name"):
        return _segments(image)
    return _values(read_volume(path), path)


def _values(image: sitk.Image, path: Path) -> Iterator[tuple[str, Drawing]]:
    voxels = sitk.GetArrayViewFromImage(image)
    marked = Region.of(voxels > 0)
    block = voxels[marked.box.slices]
    for value in label_values(block[marked.mask], path):
        yield (
            str(value),
            Drawing(Region.of(marked.mask & (np.rint(block) == value), marked.box.start), Geometry.of(image)),
        )


def _segments(image: sitk.Image) -> Iterator[tuple[str, Drawing]]:
    """A segment is one value in one layer. Before Slicer 4.11 each had a layer of its own, and no value."""
    geometry = Geometry.of(image)
    layers = sitk.GetArrayViewFromImage(image).reshape(*geometry.shape, -1)
    header = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    for number in takewhile(lambda number: f"Segment{number}_Name" in header, count()):
        layer = layers[..., int(header.get(f"Segment{number}_Layer", number))]
        value = header.get(f"Segment{number}_LabelValue")
        region = Region.of(layer == int(value) if value else layer > 0)
        if region.voxels:
            yield header[f"Segment{number}_Name"], Drawing(region, geometry)
