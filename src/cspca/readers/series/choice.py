"""Choosing a study's scans as a set: a T2, and the ADC and high b-value scan of one routine acquisition.

A faulty T2 or ADC is refused, not replaced by a worse series. A faulty high b-value scan is left out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cspca.errors import InputError
from cspca.imaging.scans import Scan
from cspca.readers.cases import CaseSource
from cspca.readers.series import descriptions
from cspca.readers.series.acquisition import Content
from cspca.readers.series.chosen import Chosen, chosen_fit, chosen_stack
from cspca.readers.series.diffusion import (
    HIGHEST_USUAL_B,
    LOWEST_HIGH_B,
    b_value_of,
    distance_from_routine,
    distance_from_usual_b,
    fits_among,
)
from cspca.readers.series.kinds import Kind
from cspca.readers.series.preferences import THINNEST, Preference, best_of
from cspca.readers.series.sorting import in_time_order
from cspca.readers.series.stacks import Stack, capitalised
from cspca.readers.series.study import Study

SKIP = "skip"
THICKEST_3D_MM = 2


def with_scans(study: Study, overrides: Mapping[Scan, str]) -> CaseSource:
    """The study's case with its scans. `overrides` names series, or has `SKIP` for the high b-value scan."""
    skip_hbv = overrides.get(Scan.HBV, "").lower() == SKIP
    named = {scan: study.named(key) for scan, key in overrides.items() if not (skip_hbv and scan is Scan.HBV)}
    t2w = _choose_t2w(study, named.get(Scan.T2W))
    adc = choose_adc(study, named.get(Scan.ADC), t2w=t2w.stack)
    if not (Scan.T2W in named and Scan.ADC in named) and not study.share_frame(t2w.stack, adc.stack):
        raise InputError(
            f"{capitalised(t2w.stack.label)} and {adc.stack.series} have different frames of reference, so the patient "
            "may have been moved between them: check that they line up, and name both with --series."
        )
    case = study.case.with_scan(Scan.T2W, t2w.stored, t2w.record).with_scan(Scan.ADC, adc.stored, adc.record)
    return case if skip_hbv else with_hbv(case, study, named.get(Scan.HBV), adc=adc.stack)


def _choose_t2w(study: Study, named: list[Stack] | None) -> Chosen:
    candidates = study.candidates(Kind.T2W)
    if not (named or candidates):
        raise InputError(
            f"The study has no usable axial T2 ({study.why_none(Kind.T2W)}): export one, or name it with --series."
        )
    diffusion = study.diffusion.maps + study.diffusion.images
    best = best_of(
        named or candidates,
        Scan.T2W,
        Preference("lies with the diffusion scans", lambda t2w: not any(study.lie_together(t2w, d) for d in diffusion)),
        Preference("not Dixon", _is_dixon),
        Preference("acquired, not reformatted", lambda t2w: not t2w.acquisition.is_original),
        Preference("2D, not 3D", lambda t2w: t2w.slice_mm < THICKEST_3D_MM),
        THINNEST,
        Preference("finest pixels", lambda t2w: t2w.pixel_mm, slack=1.5),
        Preference("parallel to the diffusion scans", lambda t2w: not any(map(t2w.is_parallel_to, diffusion))),
    )
    if best.stack.acquisition.shows_no_prostate and not named:
        raise InputError(
            f"{capitalised(best.stack.label)} is not of a prostate, by its recorded body part or sex: "
            "if it is, name it with --series."
        )
    echo = best.stack.acquisition.echo_time
    evidence = f"axial, with an echo time of {echo:g} ms" if echo else "axial, and labelled T2"
    return chosen_stack(study, Scan.T2W, best, evidence=None if named else evidence, among=candidates)


def choose_adc(study: Study, named: list[Stack] | None, *, t2w: Stack | None) -> Chosen:
    """The best ADC map or, where the study has none of its routine acquisition, one computed from that."""
    diffusion = study.diffusion
    fits = fits_among(named or diffusion.images)
    maps = diffusion.maps
    if named:
        maps = [stack for stack in named if stack in maps] or ([] if fits else named)
    # The scanner's own map stands for the images that it was made from.
    fits = {low: fit for low, fit in fits.items() if not any(diffusion.share_acquisition(low, adc) for adc in maps)}
    if not (maps or fits):
        raise InputError(
            "The study has no axial ADC map, nor two known b-values to compute one from "
            f"({study.why_none(Kind.ADC, Kind.DIFFUSION)}): export the ADC series, or name it with --series."
        )
    highest_b = {adc: diffusion.highest_b(adc) for adc in maps} | {low: b_value_of(f[-1]) for low, f in fits.items()}
    high = [stack for stack in diffusion.images if b_value_of(stack) >= LOWEST_HIGH_B]
    best = best_of(
        list(highest_b),
        Scan.ADC,
        Preference("lies with the T2", lambda adc: not study.lie_together(t2w or adc, adc)),
        Preference("of routine b-values", lambda adc: distance_from_routine(highest_b[adc]) >= 1),
        Preference("the scanner's own map", lambda adc: adc in fits),
        Preference("nearest to routine b-values", lambda adc: distance_from_routine(highest_b[adc])),
        THINNEST,
        Preference("parallel to the T2", lambda adc: not adc.is_parallel_to(t2w or adc)),
        Preference("has a high b-value scan", lambda adc: not any(diffusion.share_acquisition(adc, h) for h in high)),
        Preference("the first protocol that was run", lambda adc: _protocol_rank(adc, highest_b)),
    )
    if best.stack in fits:
        evidence = "the study has no routine ADC map" if maps else "the study has no ADC map"
        return chosen_fit(study, fits[best.stack], best, evidence=None if named else evidence, among=[*maps, *fits])
    evidence = f"its {'image type' if best.stack.acquisition.content is Content.ADC else 'description'} says ADC"
    return chosen_stack(study, Scan.ADC, best, evidence=None if named else evidence, among=diffusion.maps)


def with_hbv(case: CaseSource, study: Study, named: list[Stack] | None, *, adc: Stack | None) -> CaseSource:
    """The case with its high b-value scan, or with the reason why the study's diffusion scans give none."""
    diffusion = study.diffusion
    images = [stack for stack in diffusion.images if study.lie_together(adc or stack, stack)]
    high = [stack for stack in images if b_value_of(stack) >= LOWEST_HIGH_B]
    if not (named or high):
        return replace(case, hbv_fault=case.hbv_fault or _why_no_hbv(study, images))
    try:
        best = best_of(
            named or high,
            Scan.HBV,
            Preference("acquired with the ADC", lambda hbv: not diffusion.share_acquisition(adc or hbv, hbv)),
            THINNEST,
            Preference(f"the highest b-value up to {HIGHEST_USUAL_B}", distance_from_usual_b),
            Preference("on the ADC's grid", lambda hbv: not hbv.has_grid_of(adc or hbv)),
        )
        hbv = chosen_stack(study, Scan.HBV, best, evidence=None if named else "diffusion-weighted", among=high)
    except InputError as error:
        return replace(case, hbv_fault=str(error))
    return case.with_scan(Scan.HBV, hbv.stored, hbv.record)


def _why_no_hbv(study: Study, beside_adc: Sequence[Stack]) -> str | None:
    if Kind.DIFFUSION not in study.kinds.values():
        return None
    apart = [stack for stack in study.diffusion.images if stack not in beside_adc]
    if apart:
        return f"{capitalised(apart[0].label)} does not lie where the ADC does."
    reasons = study.why_none(Kind.DIFFUSION, list_others=False)
    return f"It needs a known b-value of {LOWEST_HIGH_B} or more, but {reasons}."


def _is_dixon(stack: Stack) -> bool:
    acquisition = stack.acquisition
    return bool(descriptions.DIXON.search(" ".join([acquisition.description, *acquisition.image_type])))


def _protocol_rank(adc: Stack, highest_b: Mapping[Stack, int | None]) -> int:
    """When a map's protocol was first run. True repeats share it, and further protocols are added after the routine."""

    def protocol(stack: Stack) -> object:
        each = stack.acquisition
        return each.rows, each.columns, round(stack.pixel_mm, 1), round(each.echo_time or 0), highest_b[stack]

    return [protocol(stack) for stack in in_time_order(list(highest_b))].index(protocol(adc))
