"""Choosing a study's T2, ADC and high b-value scan among its stacks.

Each preference in turn narrows the candidates, unless none would be left. Of those that remain the latest is taken,
because a scan is repeated when the first attempt failed. A faulty winner is refused, not replaced by a worse series.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cspca.errors import InputError
from cspca.imaging.scans import ChosenInput, Scan
from cspca.readers.checks.plausibility import plane_name
from cspca.readers.dicom.headers import Content
from cspca.readers.dicom.kinds import FEWEST_SLICES, Kind, kinds_of
from cspca.readers.dicom.pixels import ComputedAdc, SeriesScan
from cspca.readers.dicom.stacks import Stack, capitalised

LOWEST_HIGH_B = 800
HIGHEST_USUAL_B = 2000
HIGHEST_FITTED_B = 1000
"""Above this, signal no longer falls exponentially, and a fitted ADC comes out too low."""
LEAST_B_RANGE = 300
PARALLEL = np.cos(np.radians(10))
SKIP = "skip"
OVERRIDDEN = "named in the series table"


class Preference(NamedTuple):
    """`cost` is lower for better candidates. Those within `slack` times the lowest are equally good."""

    reason: str
    cost: Callable[[Stack], float]
    slack: float = 1.0


@dataclass(frozen=True)
class Chosen:
    stored: SeriesScan | ComputedAdc
    choice: ChosenInput


def choose(stacks: Sequence[Stack], overrides: Mapping[Scan, str]) -> dict[Scan, Chosen]:
    """Choose a study's scans. `overrides` gives series by number or UID, or `SKIP` for the high b-value scan."""
    kinds = kinds_of(stacks)
    t2s, maps, diffusion = (
        [each for each in stacks if kinds[each] is kind] for kind in (Kind.T2W, Kind.ADC, Kind.DIFFUSION)
    )
    named = {scan: _named(stacks, key) for scan, key in overrides.items() if (scan, key.lower()) != (Scan.HBV, SKIP)}
    t2w = _choose_t2w(t2s, named.get(Scan.T2W), diffusion=maps + diffusion, study=stacks)
    adc = _choose_adc(maps, diffusion, named.get(Scan.ADC), t2w=t2w.stored.stack, study=stacks)
    if Scan.T2W not in named or Scan.ADC not in named:
        _check_one_frame(t2w.stored.stack, adc.stored.stack, study=stacks)
    chosen = {Scan.T2W: t2w, Scan.ADC: adc}
    skipped = Scan.HBV in overrides and Scan.HBV not in named
    if not skipped and (hbv := _choose_hbv(diffusion, named.get(Scan.HBV), adc=adc.stored.stack, study=stacks)):
        chosen[Scan.HBV] = hbv
    return chosen


def _choose_t2w(
    t2s: list[Stack], named: list[Stack] | None, *, diffusion: list[Stack], study: Sequence[Stack]
) -> Chosen:
    if not (named or t2s):
        raise InputError(
            f"The study has no axial T2 among {_listing(study)}: export it, or name its series with --series."
        )
    stack, why = _best(
        named or t2s,
        Scan.T2W,
        Preference(
            "lies with the diffusion scans",
            lambda t2w: not any(_together(t2w, each, study=study) for each in diffusion),
        ),
        Preference("acquired, not reformatted", lambda t2w: "ORIGINAL" not in t2w.acquisition.image_type),
        Preference("2D, not 3D", lambda t2w: t2w.slice_mm < 2),
        Preference("thinnest slices", lambda t2w: t2w.slice_mm, slack=1.25),
        Preference("finest pixels", lambda t2w: t2w.pixel_mm, slack=1.5),
        Preference("parallel to the diffusion scans", lambda t2w: not any(_parallel(t2w, each) for each in diffusion)),
    )
    if stack.acquisition.no_prostate and not named:
        raise InputError(
            f"{capitalised(stack.label)} is not of a prostate, by its recorded body part or sex: "
            "if it is, name it with --series."
        )
    stack.check(repeats=False)
    echo = stack.acquisition.echo_time
    evidence = f"axial, with an echo time of {echo:g} ms" if echo else "axial, and labelled T2"
    return _chosen(Scan.T2W, SeriesScan(stack), OVERRIDDEN if named else evidence + why, among=t2s)


def _choose_adc(
    maps: list[Stack], diffusion: list[Stack], named: list[Stack] | None, *, t2w: Stack, study: Sequence[Stack]
) -> Chosen:
    preferences = (
        Preference("lies with the T2", lambda adc: not _together(t2w, adc, study=study)),
        Preference("thinnest slices", lambda adc: adc.slice_mm, slack=1.25),
        Preference("parallel to the T2", lambda adc: not _parallel(t2w, adc)),
    )
    fits = _fits(named or diffusion)
    ready = maps if not named else [each for each in named if each in maps] or ([] if fits else named)
    if ready:
        stack, why = _best(ready, Scan.ADC, *preferences)
        stack.check(repeats=False)
        evidence = f"its {'image type' if stack.acquisition.content is Content.ADC else 'description'} says ADC"
        return _chosen(Scan.ADC, SeriesScan(stack), OVERRIDDEN if named else evidence + why, among=maps)
    if not fits:
        raise InputError(
            "The study has no axial ADC map, nor two known b-values to compute one from: "
            "export the ADC series, or name it with --series."
        )
    lowest, why = _best(list(fits), Scan.ADC, *preferences)
    for stack in fits[lowest]:
        stack.check(repeats=True)
    reason = OVERRIDDEN if named else f"the study has no ADC map{why}"
    return _chosen(Scan.ADC, ComputedAdc(fits[lowest]), reason, among=[*maps, *fits])


def _choose_hbv(
    diffusion: list[Stack], named: list[Stack] | None, *, adc: Stack, study: Sequence[Stack]
) -> Chosen | None:
    high = [stack for stack in diffusion if _b(stack) >= LOWEST_HIGH_B and _together(adc, stack, study=study)]
    if not (named or high):
        return None
    stack, why = _best(
        named or high,
        Scan.HBV,
        Preference("thinnest slices", lambda hbv: hbv.slice_mm, slack=1.25),
        Preference(f"the highest b-value up to {HIGHEST_USUAL_B}", _distance_from_usual_b),
        Preference("on the ADC's grid", lambda hbv: hbv.geometry != adc.geometry),
    )
    stack.check(repeats=stack.acquisition.b_value is not None)
    return _chosen(Scan.HBV, SeriesScan(stack), OVERRIDDEN if named else f"diffusion-weighted{why}", among=high)


def _best(candidates: list[Stack], scan: Scan, *preferences: Preference) -> tuple[Stack, str]:
    """The best candidate, and the preferences that decided, as the end of a reason."""
    why = ""
    for preference in preferences:
        if len(candidates) == 1:
            break
        lowest = min(map(preference.cost, candidates))
        kept = [stack for stack in candidates if preference.cost(stack) <= lowest * preference.slack]
        why += f"; {preference.reason}" if len(kept) < len(candidates) else ""
        candidates = kept
    timed = all(stack.acquisition.started for stack in candidates)
    order = {
        stack: (stack.acquisition.started if timed else "", stack.acquisition.series_number or 0)
        for stack in candidates
    }
    *earlier, latest = sorted(candidates, key=order.__getitem__)
    if earlier and order[earlier[-1]] == order[latest]:
        raise InputError(
            f"{capitalised(latest.label)} and {earlier[-1].label} are equally good as the {scan.noun}: "
            "export only one, or give its series UID with --series."
        )
    return latest, why + (f"; the latest of {len(candidates)}" if earlier else "")


def _fits(diffusion: list[Stack]) -> dict[Stack, tuple[Stack, ...]]:
    """The sets of b-values that an ADC can be fitted to, by their lowest.

    They come from one series or, failing that, from series with one grid and timing, whose signals are comparable.
    """
    sames: tuple[Callable[[Stack], object], ...] = (
        lambda stack: stack.acquisition.series_uid,
        lambda stack: (stack.geometry, stack.acquisition.echo_time, stack.acquisition.repetition_time),
    )
    for same in sames:
        groups: defaultdict[object, dict[int, Stack]] = defaultdict(dict)
        for stack in diffusion:
            if stack.acquisition.b_value is not None:
                groups[same(stack)][stack.acquisition.b_value] = stack
        if fits := [fit for group in groups.values() if (fit := _fitted(group))]:
            return {fit[0]: fit for fit in fits}
    return {}


def _fitted(by_b_value: Mapping[int, Stack]) -> tuple[Stack, ...]:
    """The b-values up to `HIGHEST_FITTED_B`, or as far beyond it as gives enough range."""
    values = sorted(by_b_value)
    far = [value for value in values if value >= values[0] + LEAST_B_RANGE]
    if not far or values[0] >= LOWEST_HIGH_B:
        return ()
    return tuple(by_b_value[value] for value in values if value <= max(HIGHEST_FITTED_B, far[0]))


def _b(stack: Stack) -> int:
    return stack.acquisition.b_value or 0


def _distance_from_usual_b(stack: Stack) -> float:
    return HIGHEST_USUAL_B - _b(stack) if _b(stack) <= HIGHEST_USUAL_B else _b(stack)


def _parallel(first: Stack, second: Stack) -> bool:
    return bool(abs(first.normal @ second.normal) > PARALLEL)


def _together(first: Stack, second: Stack, *, study: Sequence[Stack]) -> bool:
    """Whether two stacks overlap, in one frame of reference."""
    return not _moved(first, second, study=study) and all(first.geometry.box_covering(second.geometry).shape)


def _moved(first: Stack, second: Stack, *, study: Sequence[Stack]) -> bool:
    """Whether two stacks have different frames of reference. Some anonymisers give every series its own."""
    frames = {first.acquisition.frame_of_reference, second.acquisition.frame_of_reference}
    by_series = {stack.acquisition.series_uid: stack.acquisition.frame_of_reference for stack in study}
    return len(frames - {""}) > 1 and len(set(by_series.values())) < len(by_series)


def _check_one_frame(t2w: Stack, adc: Stack, *, study: Sequence[Stack]) -> None:
    if _moved(t2w, adc, study=study):
        raise InputError(
            f"{capitalised(t2w.label)} and {adc.series} have different frames of reference, so the patient may have "
            "been moved between them: check that they line up, and name both with --series."
        )


def _named(stacks: Sequence[Stack], key: str) -> list[Stack]:
    """The stacks of a series, given by its UID or its number, which a spreadsheet may have saved as `6.0`."""
    number = re.sub(r"^0*(\d+)([.,]0*)?$", r"\1", key)
    found = [each for each in stacks if number in (str(each.acquisition.series_number), each.acquisition.series_uid)]
    if not found:
        raise InputError(f"The series table asks for series {key}, but the study has {_listing(stacks)}: correct it.")
    return [stack for stack in found if len(stack.slices) >= FEWEST_SLICES] or found


def _listing(stacks: Sequence[Stack]) -> str:
    largest = {stack.series: stack for stack in sorted(stacks, key=lambda stack: len(stack.slices))}
    ordered = (stack for stack in stacks if largest[stack.series] is stack)
    return ", ".join(f"{stack.series} ({plane_name(stack.normal)})" for stack in ordered) or "no series of slices"


def _chosen(scan: Scan, stored: SeriesScan | ComputedAdc, reason: str, *, among: Iterable[Stack]) -> Chosen:
    others = tuple(stack.series if scan is Scan.ADC else stack.label for stack in among if stack is not stored.stack)
    return Chosen(stored, ChosenInput(source=stored.label, reason=reason, alternatives=others))
