"""Which diffusion images and maps come from one acquisition, and at what b-values. All are in s/mm²."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from cspca.readers.series import descriptions
from cspca.readers.series.sorting import in_time_order
from cspca.readers.series.stacks import Stack

LOWEST_HIGH_B = 800
HIGHEST_USUAL_B = 2000
HIGHEST_ROUTINE_B = 1000
"""Above this, signal no longer falls exponentially, and an ADC comes out too low."""
LEAST_B_RANGE = 300
LOWEST_ROUTINE_B = 500
"""An ADC whose b-values end below this is raised by perfusion."""
SAME_TIMING = 0.01

Fit = tuple[Stack, ...]
"""Stacks at rising b-values, from which an ADC can be computed."""


class Diffusion:
    """A study's ADC maps and diffusion-weighted images."""

    def __init__(self, maps: Sequence[Stack], images: Sequence[Stack]) -> None:
        self.maps, self.images = list(maps), list(images)

    def share_acquisition(self, first: Stack, second: Stack) -> bool:
        """Whether two stacks come from one run of one protocol, so that the patient cannot have moved between them."""
        return share_protocol(first, second) and self._source(first) == self._source(second)

    def highest_b(self, adc: Stack) -> int | None:
        """The highest b-value that a map was made from: by its names, else its b-value, else its source images."""
        acquisition = adc.acquisition
        description = descriptions.CALCULATED_B.sub("", acquisition.description)
        named = descriptions.b_values_in(f"{acquisition.sequence_name}; {description}")
        named += descriptions.round_numbers_in(description)
        if descriptions.HIGH_B.search(acquisition.description):
            named.append(HIGHEST_ROUTINE_B + 1)
        source = [b_value_of(stack) for stack in self._acquired.get(self._source(adc), ())]
        if max(named, default=0) >= LEAST_B_RANGE:
            return max(named)
        return acquisition.b_value or max(source, default=None)

    def _source(self, stack: Stack) -> str:
        """The series of several b-values that a stack belongs to: the last one of its protocol up to the stack."""
        if stack.acquisition.series_uid in self._acquired:
            return stack.acquisition.series_uid
        order = self._order
        series = [stacks[0] for stacks in self._acquired.values() if share_protocol(stack, stacks[0])]
        earlier = [each for each in series if stack not in order or order[each] <= order[stack]]
        source = earlier[-1:] or series[:1]
        return source[0].acquisition.series_uid if source else ""

    @cached_property
    def _order(self) -> dict[Stack, tuple[str, int]]:
        return in_time_order([*self.maps, *self.images])

    @cached_property
    def _acquired(self) -> dict[str, list[Stack]]:
        """The series that have several b-values, from the earliest on."""
        series = defaultdict(list)
        for stack in self._order:
            if stack in self.images:
                series[stack.acquisition.series_uid].append(stack)
        return {uid: stacks for uid, stacks in series.items() if len(stacks) > 1}


def share_protocol(first: Stack, second: Stack) -> bool:
    """Whether two stacks have one grid, and one timing as far as it is known."""
    ours, theirs = first.acquisition, second.acquisition
    times = ((ours.echo_time, theirs.echo_time), (ours.repetition_time, theirs.repetition_time))
    return first.has_grid_of(second) and all(math.isclose(a, b, rel_tol=SAME_TIMING) for a, b in times if a and b)


def b_value_of(stack: Stack) -> int:
    """An image's b-value or, where that was stripped, the only one in its description. It is 0 if unknown."""
    acquisition = stack.acquisition
    if acquisition.b_value is not None or stack.has_repeats:
        return acquisition.b_value or 0
    described = descriptions.b_values_in(acquisition.description)
    if not described and descriptions.HIGH_B.search(acquisition.description):
        return LOWEST_HIGH_B
    return described[0] if len(described) == 1 else 0


def distance_from_routine(highest_b: int | None) -> float:
    """0 for a map of routine b-values, and more the further it is from them. An unknown one lies between."""
    if highest_b is None:
        return 0.5
    return max(0, highest_b - HIGHEST_ROUTINE_B, LOWEST_ROUTINE_B - highest_b)


def distance_from_usual_b(stack: Stack) -> float:
    """Lowest for the highest b-value up to the usual limit, and after those for the lowest one above it."""
    b_value = b_value_of(stack)
    return HIGHEST_USUAL_B - b_value if b_value <= HIGHEST_USUAL_B else b_value


def fits_among(images: Sequence[Stack]) -> dict[Stack, Fit]:
    """The sets of b-values that an ADC can be fitted to, by their lowest.

    They come from one series or, failing that, from series with one grid and timing, whose signals are comparable.
    """
    groupings: tuple[Callable[[Stack], object], ...] = (
        lambda stack: stack.acquisition.series_uid,
        lambda stack: (stack.geometry, stack.acquisition.echo_time, stack.acquisition.repetition_time),
    )
    for group_of in groupings:
        groups: defaultdict[object, dict[int, Stack]] = defaultdict(dict)
        for stack in images:
            if stack.acquisition.b_value is not None:
                groups[group_of(stack)][stack.acquisition.b_value] = stack
        fits = {fit[0]: fit for fit in map(_fit, groups.values()) if fit}
        if fits:
            return fits
    return {}


def _fit(by_b_value: Mapping[int, Stack]) -> Fit:
    """The routine b-values, or as far beyond them as gives enough range."""
    values = sorted(by_b_value)
    far = [value for value in values if value >= values[0] + LEAST_B_RANGE]
    if not far or values[0] >= LOWEST_HIGH_B:
        return ()
    return tuple(by_b_value[value] for value in values if value <= max(HIGHEST_ROUTINE_B, far[0]))
