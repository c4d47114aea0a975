"""One study's stacks, by what each can serve as."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from cspca.errors import InputError
from cspca.readers.cases import CaseSource, StoredScan
from cspca.readers.checks.plausibility import is_axial
from cspca.readers.series.diffusion import Diffusion, b_value_of
from cspca.readers.series.kinds import FEWEST_SLICES, Kind, kinds_of, objection
from cspca.readers.series.stacks import Stack
from cspca.readers.tables.cells import NUMBER

MOST_LISTED = 6


@dataclass(frozen=True, kw_only=True)
class Study:
    """A case whose scans are yet to be chosen.

    Attributes:
        stored: What reads one of its stacks.
    """

    case: CaseSource
    stacks: Sequence[Stack]
    stored: Callable[[Stack], StoredScan]

    @cached_property
    def kinds(self) -> dict[Stack, Kind]:
        return kinds_of(self.stacks)

    @cached_property
    def diffusion(self) -> Diffusion:
        return Diffusion(self.candidates(Kind.ADC), self.candidates(Kind.DIFFUSION))

    def candidates(self, kind: Kind) -> list[Stack]:
        return [stack for stack in self.stacks if self.kinds[stack] is kind and not objection(stack, kind)]

    def named(self, key: str) -> list[Stack]:
        """The stacks of a series, given by its file name, its UID or its number, which may be written `6.0`."""
        wanted = f"{float(key.replace(',', '.')):.15g}" if NUMBER.fullmatch(key) else key
        found = [stack for stack in self.stacks if {key, wanted} & _keys_of(stack)]
        if not found:
            series = _shortened(list(dict.fromkeys(stack.series for stack in self.stacks)), ", ")
            raise InputError(f"The series table asks for series {key}, but the study has {series}: correct it.")
        return [stack for stack in found if len(stack.slices) >= FEWEST_SLICES] or found

    def lie_together(self, first: Stack, second: Stack) -> bool:
        """Whether two stacks overlap, in one frame of reference."""
        return self.share_frame(first, second) and first.overlaps(second)

    def share_frame(self, first: Stack, second: Stack) -> bool:
        """Whether two stacks have one frame of reference. Some anonymisers give every series its own."""
        frames = {first.acquisition.frame_of_reference, second.acquisition.frame_of_reference} - {""}
        by_series = {stack.acquisition.series_uid: stack.acquisition.frame_of_reference for stack in self.stacks}
        return len(frames) <= 1 or len(set(by_series.values())) == len(by_series)

    def why_none(self, *kinds: Kind, list_others: bool = True) -> str:
        """Why each series does not serve as one of these kinds, the nearest misses first."""
        if len(self.stacks) >= FEWEST_SLICES and all(len(stack.slices) == 1 for stack in self.stacks):
            return "every image has a series UID and number of its own, so none can be stacked"
        distances = {
            stack: (kind not in kinds, len(stack.slices) < FEWEST_SLICES, not is_axial(stack.normal))
            for stack, kind in self.kinds.items()
            if list_others or kind in kinds
        }
        by_series: dict[str, str] = {}
        for stack in sorted(distances, key=distances.__getitem__):
            by_series.setdefault(stack.series, self._shortcoming(stack, kinds))
        return _shortened([f"{series} {reason}" for series, reason in by_series.items()], "; ")

    def _shortcoming(self, stack: Stack, kinds: Sequence[Kind]) -> str:
        kind, acquisition = self.kinds[stack], stack.acquisition
        if kind is Kind.OTHER_WEIGHTING and acquisition.echo_time:
            return f"{kind.value} (TE {acquisition.echo_time:g} ms, TR {acquisition.repetition_time or 0:g} ms)"
        if kind not in kinds:
            return kind.value
        series = [each for each in self.stacks if each.acquisition.series_uid == acquisition.series_uid]
        return objection(stack, kind) or _b_values_phrase(series)


def _b_values_phrase(series: Sequence[Stack]) -> str:
    """What b-values a diffusion series has, as the end of a sentence."""
    known = [stack for stack in series if stack.acquisition.b_value is not None or b_value_of(stack)]
    if not known:
        return "has no b-values, which an anonymiser or converter may have removed"
    listed = ", ".join(str(b_value_of(stack)) for stack in known)
    return f"has only b = {listed}" + (", and images with no b-value" if len(known) < len(series) else "")


def _keys_of(stack: Stack) -> set[str]:
    acquisition = stack.acquisition
    return {str(acquisition.series_number), acquisition.series_uid, acquisition.file_name}


def _shortened(phrases: Sequence[str], separator: str) -> str:
    more = f"{separator}and {len(phrases) - MOST_LISTED} more" if len(phrases) > MOST_LISTED else ""
    return separator.join(phrases[:MOST_LISTED]) + more or "no readable series of slices"
