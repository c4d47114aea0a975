"""One case's label files, read and brought to its two grids."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from cspca.errors import InputError
from cspca.imaging.geometry import NOTHING, Geometry, Region
from cspca.imaging.working import WorkingExam
from cspca_training.dataset import Annotation, GlandSource, Labels, Truth
from cspca_training.labels.drawing import Drawing, ScanGrids
from cspca_training.labels.grids import in_view
from cspca_training.labels.labelling import CaseLabels, Unlabelled
from cspca_training.labels.legend import Legend
from cspca_training.labels.masks import read_lesion_mask, read_mask
from cspca_training.labels.scribble_files import read_scribbles

MOST_OF_GLAND = 0.8
"""The largest share of a gland that lesions may cover. The most in PI-CAI is 0.77."""
FARTHEST_SCRIBBLE_MM = 20
"""From the gland. It leaves room for a lesion that has grown beyond it, and for an imperfect gland."""


@dataclass(frozen=True, kw_only=True)
class Annotated:
    """If `gland_source` is the model, `labels.gland` is still empty. `notes` tell of lesions that lost voxels."""

    annotation: Annotation
    gland_source: GlandSource
    labels: Labels
    truth: Truth
    notes: tuple[str, ...]


def annotate(files: CaseLabels, legend: Legend, exam: WorkingExam) -> Annotated:
    """Lesion scribbles take the place of a lesion mask. A gland mask takes the place of gland scribbles."""
    scribbles = read_scribbles(files.scribbles, legend, ScanGrids(exam.native))
    annotation, lesions = _lesions(files, Drawing(scribbles.lesion, exam.native))
    place = Drawing.traced if annotation is Annotation.SCRIBBLES else Drawing.on
    lesion = in_view(place(lesions, exam.grid), exam.grid)
    true_lesion = lesions.on(exam.native)
    if true_lesion.voxels and not in_view(true_lesion, exam.native).voxels:
        raise _misplaced(files.lesion_mask)

    gland_source, true_gland = GlandSource.MODEL, NOTHING
    gland = in_view(Drawing(scribbles.gland, exam.native).traced(exam.grid), exam.grid)
    if files.gland_mask and (mask := read_mask(files.gland_mask)).region.voxels:
        gland_source, gland, true_gland = GlandSource.MASK, mask.resampled(exam.grid), mask.resampled(exam.native)
        if not gland.voxels:
            raise _misplaced(files.gland_mask)
    elif gland.voxels:
        gland_source = GlandSource.SCRIBBLES

    unmarked = np.count_nonzero(lesion.dense(exam.grid.shape), axis=(1, 2)) == 0
    labels = Labels(
        lesion=lesion,
        gland=gland,
        peripheral_zone=_peripheral_zone(files, exam.grid),
        lesion_free=np.zeros_like(unmarked) if annotation is Annotation.SCRIBBLES else unmarked,
    )
    return Annotated(
        annotation=annotation,
        gland_source=gland_source,
        labels=labels,
        truth=Truth(lesion=true_lesion, gland=true_gland),
        notes=_losses(lesions, exam.grid, whole=annotation is Annotation.MASK),
    )


def check_lesions_against_gland(labels: Labels, files: CaseLabels) -> None:
    """Every value in a lesion mask is a lesion, so one that also holds the gland would train on it as cancer."""
    gland = labels.gland
    if np.count_nonzero(labels.lesion.within(gland.box) & gland.mask) > MOST_OF_GLAND * gland.voxels:
        path = files.lesion_mask or files.scribbles[0]
        raise InputError(f"{path} marks nearly the whole gland as lesion: give the gland a file of its own.")


def check_scribbles_near_gland(labels: Labels, files: CaseLabels, grid: Geometry) -> None:
    """A slip of the mouse, or another exam's file, would teach that muscle or fat is cancer."""
    gland = KDTree(Drawing(labels.gland, grid).points)
    for scribble in Drawing(labels.lesion, grid).parts():
        if (distance := gland.query(scribble.points)[0].min()) > FARTHEST_SCRIBBLE_MM:
            raise InputError(
                f"{', '.join(map(str, files.scribbles))} has a lesion mark {distance:.0f} mm from the gland, at LPS "
                f"{np.rint(scribble.points[0]).astype(int).tolist()}: erase it, or check that it is this exam's file."
            )


def _lesions(files: CaseLabels, scribbled: Drawing) -> tuple[Annotation, Drawing]:
    if scribbled.region.voxels:
        if files.positive is False:
            raise InputError(
                f"{files.scribbles[0]} marks a lesion, but the case is listed as negative: correct either."
            )
        return Annotation.SCRIBBLES, scribbled
    if files.positive is False and not files.lesion_mask:
        return Annotation.NEGATIVE, scribbled
    if files.scribbles and not files.lesion_mask:
        raise Unlabelled(f"{files.scribbles[0]} marks no lesion: mark one, or list the case as negative in a table.")
    mask = read_lesion_mask(files)
    return Annotation.MASK if mask.region.voxels else Annotation.NEGATIVE, mask


def _peripheral_zone(files: CaseLabels, grid: Geometry) -> Region:
    return read_mask(files.zone_mask, value=files.peripheral_value).resampled(grid) if files.zone_mask else NOTHING


def _losses(lesions: Drawing, grid: Geometry, *, whole: bool) -> tuple[str, ...]:
    notes = []
    for part in lesions.parts():
        if grid.holds(part.points).mean() < 0.5:
            notes.append("A lesion lies mostly or wholly outside the working grid. Evaluation still counts it.")
        elif whole and not part.resampled(grid).voxels:
            notes.append("A lesion shrinks below one working voxel, and is kept as one. Evaluation still counts it.")
    return tuple(dict.fromkeys(notes))


def _misplaced(mask: Path | None) -> InputError:
    return InputError(f"{mask} marks nothing inside the T2 scan: check that it belongs to this exam.")
