"""A stack: the slices of one series that share a contrast and a plane, in their true positions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cspca.errors import InputError
from cspca.imaging.geometry import Floats, Geometry
from cspca.imaging.scans import FINEST_DIFFUSION_MM
from cspca.readers.series.acquisition import Acquisition, Content, Frame
from cspca.readers.volumes.images import check_size, is_sheared, shear_reason

SAME_PLACE_MM = 0.1
MOST_JITTER = 0.05
"""How far a slice may lie from its place on an even grid, as a share of the spacing."""
MOST_DRIFT_MM = 0.5
"""How far a slice may lie to the side of the first."""
MOST_FILLED = 2
"""How many slices may be missing, no two of them neighbours."""
PARALLEL = np.cos(np.radians(10))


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
        if self.acquisition.file_name:
            return self.acquisition.file_name
        number, description = self.acquisition.series_number, self.acquisition.shown_description
        return f"series {'with no number' if number is None else number}" + (f' "{description}"' if description else "")

    @property
    def label(self) -> str:
        """The stack as messages name it."""
        b_value = self.acquisition.b_value
        is_weighted = b_value and self.acquisition.content is Content.SIGNAL
        return f"{self.series} at b = {b_value}" if is_weighted else self.series

    @cached_property
    def axes(self) -> Floats:
        return axes_of(self.acquisition)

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

    @property
    def has_repeats(self) -> bool:
        """Whether several images share a position, not counting those that are numbered as copies of each other."""
        return any(len({(frame.image_number, frame.index) for frame in frames}) > 1 for frames in self.slices)

    @property
    def has_directions(self) -> bool:
        """Whether different images at one position are diffusion directions or averages, which may be combined."""
        acquisition = self.acquisition
        if acquisition.content is not Content.SIGNAL or acquisition.b_value is None:
            return False
        # Philips gives its T2 a b-value of 0 too.
        return bool(acquisition.b_value) or acquisition.is_echo_planar or self.pixel_mm > FINEST_DIFFUSION_MM

    def check(self) -> None:
        """Refuse a stack that is not one even volume."""
        label = capitalised(self.label)
        check_size(self.geometry.size, label=label)
        offsets = (self.positions - self.positions[0]) @ self.axes
        spacing = self.geometry.spacing[2]
        if is_sheared(self.axes) or np.abs(offsets[:, :2]).max() > MOST_DRIFT_MM:
            raise InputError(shear_reason(label))
        if np.abs(offsets[:, 2] / spacing - self.places).max() > MOST_JITTER or 0 in np.diff(self.places):
            raise InputError(f"{label} has unevenly spaced slices: export the whole series again.")
        stated = self.acquisition.slice_spacing or 0
        lacks_every_other = abs(spacing - 2 * stated) < MOST_JITTER * stated
        if len(self.missing) > MOST_FILLED or 1 in np.diff(self.missing) or lacks_every_other:
            raise InputError(f"{label} lacks too many slices to fill them in: export the whole series again.")

    def has_grid_of(self, other: "Stack") -> bool:
        """Whether two stacks have their voxels in the same places, but for rounding and slices lost at the ends."""
        ours, theirs = self.acquisition, other.acquisition
        if (ours.rows, ours.columns) != (theirs.rows, theirs.columns) or not ours.has_plane_of(theirs):
            return False
        distances = np.linalg.norm(other.positions - self.positions[len(self.positions) // 2], axis=1)
        return bool(distances.min() < SAME_PLACE_MM)

    def is_parallel_to(self, other: "Stack") -> bool:
        return bool(abs(self.normal @ other.normal) > PARALLEL)

    def overlaps(self, other: "Stack") -> bool:
        return all(self.geometry.box_covering(other.geometry).shape)


def capitalised(label: str) -> str:
    """A label at the start of a sentence. A file's name stays as it is."""
    return label[0].upper() + label[1:] if label.startswith(("series ", "the ")) else label


def axes_of(acquisition: Acquisition) -> Floats:
    """Unit vectors along the rows, the columns and the normal, as columns."""
    row, column = np.reshape(acquisition.orientation, (2, 3))
    axes = np.column_stack([row, column, np.cross(row, column)])
    return axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-12)
