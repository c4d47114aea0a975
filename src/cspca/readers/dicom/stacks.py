"""Frames to stacks: the slices of one series that share a contrast and a plane, in their true positions."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cspca.errors import InputError
from cspca.imaging.geometry import Floats, Geometry
from cspca.readers.dicom.headers import Acquisition, Content, Frame
from cspca.readers.volumes.images import check_size, is_sheared, shear_reason

SAME_PLACE_MM = 0.1
MOST_JITTER = 0.05
"""How far a slice may lie from its place on an even grid, as a share of the spacing."""
MOST_DRIFT_MM = 0.5
"""How far a slice may lie to the side of the first."""
MOST_FILLED = 2
"""How many slices may be missing, no two of them neighbours."""


@dataclass(frozen=True, eq=False)
class Stack:
    """`slices` holds the frames at each position, in order along the normal."""

    slices: tuple[tuple[Frame, ...], ...]

    @property
    def acquisition(self) -> Acquisition:
        return self.slices[0][0].acquisition

    @property
    def frames(self) -> list[Frame]:
        return [frame for frames in self.slices for frame in frames]

    @property
    def series(self) -> str:
        """The series as messages name it."""
        number, description = self.acquisition.series_number, self.acquisition.description
        return f"series {'with no number' if number is None else number}" + (f' "{description}"' if description else "")

    @property
    def label(self) -> str:
        b_value = self.acquisition.b_value
        return (
            f"{self.series} at b = {b_value}" if b_value and self.acquisition.content is Content.SIGNAL else self.series
        )

    @cached_property
    def axes(self) -> Floats:
        return _axes(self.acquisition)

    @property
    def normal(self) -> Floats:
        return self.axes[:, 2]

    @property
    def pixel_mm(self) -> float:
        return max(self.acquisition.pixel_spacing)

    @cached_property
    def positions(self) -> Floats:
        return np.array([frames[0].position for frames in self.slices])

    @cached_property
    def slice_mm(self) -> float:
        """The usual distance between slices."""
        gaps = np.sort(np.diff(self.positions @ self.normal))
        return float(gaps[(len(gaps) - 1) // 2]) if len(gaps) else 1.0

    @cached_property
    def places(self) -> list[int]:
        """Each position's index on the grid. A missing slice leaves its index out."""
        return [0, *np.cumsum(np.round(np.diff(self.positions @ self.normal) / self.slice_mm), dtype=int).tolist()]

    @cached_property
    def geometry(self) -> Geometry:
        depth = float((self.positions[-1] - self.positions[0]) @ self.normal)
        return Geometry(
            (self.acquisition.columns, self.acquisition.rows, self.places[-1] + 1),
            (*self.acquisition.pixel_spacing, depth / self.places[-1] if self.places[-1] else 1.0),
            self.slices[0][0].position,
            tuple(self.axes.ravel().tolist()),
        )

    @property
    def missing(self) -> list[int]:
        return sorted(set(range(self.places[-1])) - set(self.places))

    def check(self, *, repeats: bool) -> None:
        """Refuse a stack that is not one even volume. Diffusion images may have `repeats` at a position."""
        label = capitalised(self.label)
        check_size(self.geometry.size, label=label)
        if not repeats and len(self.frames) > len(self.slices):
            raise InputError(f"{label} has several different images at one position: export it with one for each.")
        offsets = (self.positions - self.positions[0]) @ self.axes
        spacing = self.geometry.spacing[2]
        if is_sheared(self.axes) or np.abs(offsets[:, :2]).max() > MOST_DRIFT_MM:
            raise InputError(shear_reason(label))
        if np.abs(offsets[:, 2] / spacing - self.places).max() > MOST_JITTER or 0 in np.diff(self.places):
            raise InputError(f"{label} has unevenly spaced slices: export the whole series again.")
        stated = self.acquisition.slice_spacing or 0
        every_other = abs(spacing - 2 * stated) < MOST_JITTER * stated
        if len(self.missing) > MOST_FILLED or 1 in np.diff(self.missing) or every_other:
            raise InputError(f"{label} lacks too many slices to fill them in: export the whole series again.")


def stacks_of(frames: Iterable[Frame]) -> list[Stack]:
    """Sort a study's frames into stacks, in the order of their series. A second copy of a frame is dropped."""
    by_acquisition: defaultdict[Acquisition, dict[object, Frame]] = defaultdict(dict)
    for frame in frames:
        by_acquisition[frame.acquisition].setdefault(
            (frame.instance_uid or frame.file, frame.index, frame.position), frame
        )
    groups: defaultdict[object, list[list[Frame]]] = defaultdict(list)
    for each, unique in by_acquisition.items():
        b_value = each.b_value if each.content is Content.SIGNAL else None
        planes = groups[each.series_uid, each.series_number, each.content, b_value, each.rows, each.columns]
        if plane := next((plane for plane in planes if _same_plane(plane[0].acquisition, each)), None):
            plane += unique.values()
        else:
            planes.append(list(unique.values()))
    stacks = [_stacked(plane) for planes in groups.values() for plane in planes]
    return sorted(stacks, key=lambda stack: (stack.acquisition.series_number or 0, stack.acquisition.b_value or 0))


def capitalised(label: str) -> str:
    return label[0].upper() + label[1:]


def _axes(acquisition: Acquisition) -> Floats:
    row, column = np.reshape(acquisition.orientation, (2, 3))
    axes = np.column_stack([row, column, np.cross(row, column)])
    return axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-12)


def _same_plane(first: Acquisition, second: Acquisition) -> bool:
    values = zip(first.orientation + first.pixel_spacing, second.orientation + second.pixel_spacing, strict=True)
    return all(abs(ours - theirs) < 2e-3 for ours, theirs in values)


def _stacked(frames: list[Frame]) -> Stack:
    depths = np.array([frame.position for frame in frames]) @ _axes(frames[0].acquisition)[:, 2]
    order = np.lexsort(([frame.instance_uid for frame in frames], depths))
    starts = np.flatnonzero(np.diff(depths[order]) > SAME_PLACE_MM) + 1
    return Stack(tuple(tuple(frames[index] for index in group) for group in np.split(order, starts)))
