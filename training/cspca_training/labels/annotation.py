"""All that one case's label files say, and how that lies on a working grid."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cspca.errors import InputError
from cspca.imaging.components import components
from cspca.imaging.geometry import NOTHING, Geometry, Region, union
from cspca_training.dataset import Annotation, GlandSource, Labels, Truth
from cspca_training.labels.drawing import Drawing, ScanGrids
from cspca_training.labels.grids import HALF, in_view, unmarked_slices, without
from cspca_training.labels.labelling import CaseLabels, Unlabelled
from cspca_training.labels.legend import Legend, Meaning
from cspca_training.labels.masks import (
    Masks,
    check_speaks_of_lesions,
    read_case_masks,
    read_gland_mask,
    read_peripheral_zone,
)
from cspca_training.labels.reviews import read_review
from cspca_training.labels.scribble_files import Scribbles, read_scribbles

OFF_GRID_NOTE = "A lesion lies mostly or wholly outside the working grid. Evaluation still counts it."
TINY_NOTE = "A lesion shrinks below one working voxel, and is kept as one. Evaluation still counts it."
STRAY_NOTE = "A scribble lies outside the lesion mask. Both are trained on, and the mask alone is the truth."


@dataclass(frozen=True, kw_only=True)
class Annotated:
    """A case's labels, each on the grid that it came on.

    Attributes:
        lesions: Whole lesions. Empty unless the annotation is a mask.
        gland: The whole gland. Empty if there is no mask of it, until a model has labelled it.
        scribbles: On the T2's grid.
    """

    annotation: Annotation
    gland_source: GlandSource
    lesions: Drawing
    gland: Drawing
    peripheral_zone: Drawing
    scribbles: Scribbles
    t2w: Geometry

    def truth(self) -> Truth:
        lesion = self.scribbles.lesion if self.annotation is Annotation.SCRIBBLES else self.lesions.on(self.t2w)
        gland = self.gland.resampled(self.t2w) if self.gland_source is GlandSource.MASK else NOTHING
        return Truth(lesion=lesion, gland=gland)

    def labels(self, grid: Geometry) -> Labels:
        """The labels on a working grid."""
        has_mask = self.annotation is Annotation.MASK
        scribbles = self._traced(self.scribbles.lesion, grid)
        masked = in_view(self.lesions.on(grid), grid)
        lesion = union([masked, *_apart(scribbles, masked)])
        is_scribbled = self.gland_source is GlandSource.SCRIBBLES
        return Labels(
            lesion=lesion,
            gland=self._traced(self.scribbles.gland, grid) if is_scribbled else self.gland.resampled(grid),
            peripheral_zone=self.peripheral_zone.resampled(grid),
            lesion_free=unmarked_slices(lesion, grid) & self.annotation.is_complete,
            benign=without(self._traced(self.scribbles.benign, grid), lesion),
            scribbles=scribbles if has_mask else NOTHING,
        )

    def notes(self, grid: Geometry) -> list[str]:
        """Sentences on lesions that lose voxels on a working grid, or on which mask and scribbles differ."""
        masked, scribbled = self.lesions.parts(), Drawing(self.scribbles.lesion, self.t2w).parts()
        in_grid = [part for part in masked + scribbled if grid.holds(part.points).mean() > HALF]
        applies = {
            OFF_GRID_NOTE: len(in_grid) < len(masked + scribbled),
            TINY_NOTE: any(part in in_grid and not part.resampled(grid).voxels for part in masked),
            STRAY_NOTE: masked and scribbled and _apart(self.scribbles.lesion, self.lesions.on(self.t2w)),
        }
        return [note for note in applies if applies[note]]

    def _traced(self, scribbles: Region, grid: Geometry) -> Region:
        return in_view(Drawing(scribbles, self.t2w).traced(grid), grid)


def annotate(
    files: CaseLabels, grids: ScanGrids, *, legend: Legend, mask_legend: Legend, voxel_hash: str | None = None
) -> Annotated:
    """Read a case's label files.

    Raises:
        Unlabelled: They say neither that there is a lesion, nor that there is none.
        InputError: One is unusable, or they contradict each other.
    """
    t2w = grids.t2w
    scribbles = read_scribbles(files.scribbles, legend, grids)
    reviewed = read_review(files.reviews, voxel_hash, t2w)
    if reviewed:
        scribbles |= reviewed
        if files.positive is None and not reviewed.lesion.voxels:
            files = replace(files, positive=False)

    masks = read_case_masks(files, legend=mask_legend, scan=t2w) if files.lesion_mask else Masks({}, t2w)
    lesions = grids.aligned(masks.of(Meaning.LESION), on_diffusion=files.lesions_on_adc)
    _check_in_scan(lesions, t2w, files.lesion_mask)
    benign = grids.aligned(masks.of(Meaning.BENIGN)).resampled(t2w)

    gland = read_gland_mask(files.gland_mask, legend=legend, scan=t2w) if files.gland_mask else masks.gland
    gland = grids.aligned(gland)
    _check_in_scan(gland, t2w, files.gland_mask or files.lesion_mask)
    zone = masks.of(Meaning.PERIPHERAL_ZONE)
    if files.zone_mask:
        zone = read_peripheral_zone(files.zone_mask, files.peripheral_value, legend=legend, scan=t2w)

    return Annotated(
        annotation=_annotation(files, masks, scribbles, mask_legend),
        gland_source=_gland_source(gland, scribbles),
        lesions=lesions,
        gland=gland,
        peripheral_zone=grids.aligned(zone),
        scribbles=scribbles | Scribbles(benign=benign),
        t2w=t2w,
    )


def _annotation(files: CaseLabels, masks: Masks, scribbles: Scribbles, legend: Legend) -> Annotation:
    if masks.of(Meaning.LESION).region.voxels:
        return Annotation.MASK
    if scribbles.lesion.voxels:
        if files.positive is False:
            raise InputError(f"{files.marks[0]} marks a lesion, but the case is listed as negative: correct either.")
        return Annotation.SCRIBBLES
    if files.positive is not None:
        return Annotation.POSITIVE if files.positive else Annotation.NEGATIVE
    if files.lesion_mask:
        check_speaks_of_lesions(masks, files, legend)
        return Annotation.NEGATIVE
    if files.reviews:
        raise Unlabelled(
            f"{files.reviews[0]} was made on other scans with this case's name: "
            "give the same --series as to `cspca predict`, or review this exam too."
        )
    named = files.scribbles[0] if files.scribbles else "It has no lesion mask, and"
    raise Unlabelled(f"{named} marks no lesion: mark one, or give the case's diagnosis in a table.")


def _gland_source(mask: Drawing, scribbles: Scribbles) -> GlandSource:
    if mask.region.voxels:
        return GlandSource.MASK
    return GlandSource.SCRIBBLES if scribbles.gland.voxels else GlandSource.MODEL


def _apart(scribbles: Region, lesions: Region) -> list[Region]:
    """The scribbles that share no voxel with a lesion."""
    return [part for part in components(scribbles) if not np.any(lesions.within(part.box) & part.mask)]


def _check_in_scan(mask: Drawing, t2w: Geometry, path: Path | None) -> None:
    if mask.region.voxels and mask.geometry != t2w and not t2w.holds(mask.points).any():
        raise InputError(f"{path} marks nothing inside the T2 scan: check that it belongs to this exam.")
