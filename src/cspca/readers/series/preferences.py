"""Picking one of several candidates: each preference in turn narrows them, and the latest of the rest is taken."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cspca.errors import InputError
from cspca.imaging.scans import Scan
from cspca.readers.series.sorting import in_time_order
from cspca.readers.series.stacks import Stack, capitalised


@dataclass(frozen=True)
class Preference:
    """`cost` is lower for better candidates. Those within `slack` times the lowest are equally good."""

    reason: str
    cost: Callable[[Stack], float]
    slack: float = 1.0


THINNEST = Preference("thinnest slices", lambda stack: stack.slice_mm, slack=1.25)


@dataclass(frozen=True)
class Best:
    """The winner, and the preferences that decided.

    Attributes:
        copies: Stacks that no header tells from the winner. Their pixels must prove them to be the same series.
    """

    stack: Stack
    reasons: tuple[str, ...] = ()
    copies: tuple[Stack, ...] = ()


def best_of(candidates: Sequence[Stack], scan: Scan, *preferences: Preference) -> Best:
    """The latest of the preferred candidates, since a scan is repeated when the first attempt failed."""
    left, reasons = _narrowed(candidates, preferences)
    order = in_time_order(left)
    *others, latest = order
    copies = tuple(stack for stack in others if order[stack] == order[latest])
    for copy in copies:
        if copy.label != latest.label or copy.geometry != latest.geometry:
            raise tie_error(latest, copy, scan)
    if len(others) > len(copies):
        reasons.append(f"the latest of {len(order)}")
    return Best(latest, tuple(reasons), copies)


def tie_error(first: Stack, second: Stack, scan: Scan) -> InputError:
    key = "file name" if first.acquisition.file_name else "series UID"
    return InputError(
        f"{capitalised(first.label)} and {second.label} are equally good as the {scan.noun}: "
        f"keep only one, or give its {key} with --series."
    )


def _narrowed(candidates: Sequence[Stack], preferences: Sequence[Preference]) -> tuple[list[Stack], list[str]]:
    """The candidates that the preferences leave, and the reasons of those that ruled any out."""
    left, reasons = list(candidates), []
    for preference in preferences:
        if len(left) == 1:
            break
        costs = {stack: preference.cost(stack) for stack in left}
        left = [stack for stack, cost in costs.items() if cost <= min(costs.values()) * preference.slack]
        if len(left) < len(costs):
            reasons.append(preference.reason)
    return left, reasons
