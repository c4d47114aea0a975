"""Sorting a study's frames into stacks, and mending what exports and scanners leave out on the way."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from cspca.readers.series.acquisition import Acquisition, Content, Frame
from cspca.readers.series.stacks import SAME_PLACE_MM, Stack, axes_of

UNTAGGED_ZERO_MAKERS = ("TOSHIBA", "CANON")
"""They leave the b-value off their b = 0 images."""


def stacks_of(frames: Iterable[Frame]) -> list[Stack]:
    """A study's stacks, in the order of their series. A second copy of a frame is dropped."""
    unique = {(frame.instance_uid or frame.file, frame.index, frame.position): frame for frame in frames}
    by_acquisition: defaultdict[Acquisition, list[Frame]] = defaultdict(list)
    for frame in _with_zero_b_values(_with_series_uids(list(unique.values()))):
        by_acquisition[frame.acquisition].append(frame)
    contrasts: defaultdict[object, list[list[Frame]]] = defaultdict(list)
    for each, group in by_acquisition.items():
        b_value = each.b_value if each.content is Content.SIGNAL else None
        key = each.series_uid, each.series_number, each.content, each.is_fat_suppressed, b_value
        _add_to_plane(contrasts[key, each.rows, each.columns], group)
    stacks = [_stacked(plane) for planes in contrasts.values() for plane in planes]
    return sorted(stacks, key=lambda stack: (stack.acquisition.series_number or 0, stack.acquisition.b_value or 0))


def in_time_order(stacks: Sequence[Stack]) -> dict[Stack, tuple[str, int]]:
    """Stacks from the earliest on, each with what sorts it: its time if all have one, and then its series number."""
    timed = all(stack.acquisition.started for stack in stacks)
    keys = {each: (each.acquisition.started if timed else "", each.acquisition.series_number or 0) for each in stacks}
    return dict(sorted(keys.items(), key=lambda item: item[1]))


def _with_series_uids(frames: list[Frame]) -> list[Frame]:
    """Some anonymisers give every file a series UID of its own. Such files are grouped by number and description."""
    counts = Counter(frame.acquisition.series_uid for frame in frames)
    mended = []
    for frame in frames:
        acquisition = frame.acquisition
        if counts[acquisition.series_uid] == 1:
            acquisition = replace(acquisition, series_uid=f"{acquisition.series_number} {acquisition.description}")
        mended.append(replace(frame, acquisition=acquisition))
    return mended


def _with_zero_b_values(frames: list[Frame]) -> list[Frame]:
    """Give b = 0 to the untagged images of a diffusion series, if its maker is known to leave just that one off."""
    weighted = {frame.acquisition.series_uid for frame in frames if frame.acquisition.b_value}
    mended = []
    for frame in frames:
        acquisition = frame.acquisition
        untagged = acquisition.b_value is None and acquisition.is_original and acquisition.series_uid in weighted
        if untagged and acquisition.manufacturer.startswith(UNTAGGED_ZERO_MAKERS):
            acquisition = replace(acquisition, b_value=0)
        mended.append(replace(frame, acquisition=acquisition))
    return mended


def _add_to_plane(planes: list[list[Frame]], frames: list[Frame]) -> None:
    for plane in planes:
        if plane[0].acquisition.has_plane_of(frames[0].acquisition):
            plane += frames
            return
    planes.append(frames)


def _stacked(frames: list[Frame]) -> Stack:
    depths = np.array([frame.position for frame in frames]) @ axes_of(frames[0].acquisition)[:, 2]
    order = np.lexsort(([frame.instance_uid for frame in frames], depths))
    starts = np.flatnonzero(np.diff(depths[order]) > SAME_PLACE_MM) + 1
    return Stack(tuple(tuple(frames[index] for index in group) for group in np.split(order, starts)))
