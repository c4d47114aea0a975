"""Whole masks of lesions, gland and zones. A file's own class names count, whatever it was given as."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

from cspca.errors import InputError
from cspca.imaging.components import with_neighbours
from cspca.imaging.geometry import NOTHING, Geometry, Region, union
from cspca.readers.volumes.images import volume_stem
from cspca_training.labels.drawing import Drawing
from cspca_training.labels.labelling import CaseLabels, Unlabelled
from cspca_training.labels.legend import NO_LEGEND, Legend, Meaning, family, unknown_label
from cspca_training.labels.segments import Segment, is_dicom_segmentation, read_segmentation

SMALLEST_ZONE_ML = 5.0
"""Of a label with no name. One this large that borders on another label is anatomy with a lesion cut out of it."""
ZONES = (Meaning.PERIPHERAL_ZONE, Meaning.TRANSITION_ZONE)


class AnatomyInMask(InputError):
    """A lesion mask marks the gland or a zone too, and does not say so."""


@dataclass(frozen=True, eq=False)
class Masks:
    """The classes that one file has or names, on its own grid."""

    regions: Mapping[Meaning, Region]
    geometry: Geometry

    def of(self, *meanings: Meaning) -> Drawing:
        return Drawing(union(self.regions.get(meaning, NOTHING) for meaning in meanings), self.geometry)

    @property
    def gland(self) -> Drawing:
        """The whole gland, with the lesions that were cut out of it. Empty unless it or both zones are marked."""
        is_whole = self.of(Meaning.GLAND).region.voxels or all(self.of(zone).region.voxels for zone in ZONES)
        return self.of(Meaning.GLAND, *ZONES, Meaning.LESION, Meaning.BENIGN) if is_whole else self.of()


def read_masks(path: Path, role: Meaning, *, legend: Legend = NO_LEGEND, scan: Geometry | None = None) -> Masks:
    """Read a file that was given as a mask of `role`, which is what its labels mean unless it says otherwise."""
    found = read_segmentation(path, scan=scan)
    meanings = {segment: legend.meaning(*segment.labels) for segment in found.segments}
    names = {family(segment.label) for segment in meanings if segment.is_named and meanings[segment] != Meaning.IGNORE}
    unexplained = [segment for segment in meanings if meanings[segment] is None and segment.region.voxels]
    for segment in unexplained:
        has_other_classes = not set(meanings.values()) <= {role, Meaning.IGNORE, None}
        if has_other_classes or (segment.is_named and len(names) > 1):
            raise unknown_label(segment.label, path)
    if role is Meaning.LESION:
        _refuse_anatomy(unexplained, found.geometry, path)
    regions: dict[Meaning, Region] = {}
    for segment, meaning in meanings.items():
        regions[meaning or role] = union([regions.get(meaning or role, NOTHING), segment.region])
    return Masks(regions, found.geometry)


def read_case_masks(labels: CaseLabels, *, legend: Legend = NO_LEGEND, scan: Geometry | None = None) -> Masks:
    """A case's lesion mask with whatever else the file holds, checked against the diagnosis."""
    path = labels.lesion_mask
    if path is None:
        raise Unlabelled("It has no lesion mask, so it is unlabelled: give it one, which is empty if it is negative.")
    masks = read_masks(path, Meaning.LESION, legend=legend, scan=scan)
    if labels.positive is False and masks.of(Meaning.LESION).region.voxels:
        raise InputError(f"{path} marks a lesion, but the case is listed as negative: correct either.")
    return masks


def read_lesion_mask(labels: CaseLabels, *, legend: Legend = NO_LEGEND, scan: Geometry | None = None) -> Drawing:
    """A case's lesions, which are none for a negative one. It raises `Unlabelled` if the mask does not tell."""
    masks = read_case_masks(labels, legend=legend, scan=scan)
    lesions = masks.of(Meaning.LESION)
    if labels.positive and not lesions.region.voxels:
        raise Unlabelled(f"{labels.lesion_mask} marks no lesion, but the case is listed as positive: mark its lesion.")
    check_speaks_of_lesions(masks, labels, legend)
    return lesions


def check_speaks_of_lesions(masks: Masks, labels: CaseLabels, legend: Legend) -> None:
    """A file of anatomy alone is no evidence of a negative exam, as an empty lesion class is."""
    has_lesion_class = Meaning.LESION in {*masks.regions, *legend.meanings.values()}
    if labels.positive is None and masks.regions and not has_lesion_class:
        raise Unlabelled(f"{labels.lesion_mask} has no lesion class: add one, or list the case's diagnosis in a table.")


def read_gland_mask(path: Path, *, legend: Legend = NO_LEGEND, scan: Geometry | None = None) -> Drawing:
    return read_masks(path, Meaning.GLAND, legend=legend.names_only(), scan=scan).gland


def read_peripheral_zone(
    path: Path, value: int, *, legend: Legend = NO_LEGEND, scan: Geometry | None = None
) -> Drawing:
    """The class that a zone mask calls the peripheral zone, or else the one of this value."""
    found = read_segmentation(path, scan=scan)
    meanings = {segment: legend.names_only().meaning(*segment.labels) for segment in found.segments}
    named = [segment for segment in meanings if meanings[segment] is Meaning.PERIPHERAL_ZONE]
    numbered = [segment for segment in meanings if not meanings[segment] and segment.value == value]
    return Drawing(union(segment.region for segment in named or numbered), found.geometry)


def read_mask(path: Path, *, value: int | None = None) -> Drawing:
    """The voxels of a plain label volume that hold `value`, or by default any label."""
    found = read_segmentation(path)
    return Drawing(union(each.region for each in found.segments if value in (None, each.value)), found.geometry)


def mask_stem(path: Path) -> str | None:
    """A file's name without its suffix, which for Slicer is `.seg.nrrd`, or None if it is hidden or no label volume."""
    stem = path.stem if is_dicom_segmentation(path) else volume_stem(path.name)
    return stem and re.sub(r"\.seg$", "", stem, flags=re.IGNORECASE)


def mask_files(folder: Path) -> dict[str, Path]:
    """A folder's label volumes, by their names without the suffix. A folder that is not there has none."""
    masks: dict[str, Path] = {}
    for path in sorted(folder.glob("*")):
        name = mask_stem(path)
        if name and masks.setdefault(name, path) != path:
            raise InputError(f"{masks[name]} and {path.name} are two masks for one case: remove one of them.")
    return masks


def _refuse_anatomy(segments: list[Segment], grid: Geometry, path: Path) -> None:
    for large, other in permutations(segments, 2):
        volume_ml = large.region.voxels * grid.voxel_ml
        if volume_ml < SMALLEST_ZONE_ML:
            continue
        border = with_neighbours(other.region)
        if (large.region.within(border.box) & border.mask).any():
            raise AnatomyInMask(
                f"{path} seems to mark anatomy too, as its label {large.label} covers {volume_ml:.0f} mL and borders "
                f"on {other.label}: say what each is, as in --map {large.label}=gland --map {other.label}=lesion."
            )
