"""A winning stack as a scan that can be read, with the record of why it won."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cspca.imaging.scans import ChosenInput, Scan
from cspca.readers.cases import StoredScan
from cspca.readers.series.diffusion import Fit, b_value_of
from cspca.readers.series.preferences import Best, tie_error
from cspca.readers.series.scans import ComputedAdc, Copies
from cspca.readers.series.stacks import Stack
from cspca.readers.series.study import Study

OVERRIDDEN = "named in the series table"


@dataclass(frozen=True)
class Chosen:
    """One scan. `stack` is its own or, for a computed ADC, that of the lowest b-value."""

    stack: Stack
    stored: StoredScan
    record: ChosenInput


def chosen_stack(study: Study, scan: Scan, best: Best, *, evidence: str | None, among: Iterable[Stack]) -> Chosen:
    best.stack.check()
    stored = study.stored(best.stack)
    if best.copies:
        stored = Copies((stored, *map(study.stored, best.copies)), str(tie_error(best.stack, best.copies[0], scan)))
    others = [stack for stack in among if stack is not best.stack]
    names = [stack.series if scan is Scan.ADC else stack.label for stack in others]
    return Chosen(best.stack, stored, _record(best.stack.label, best, evidence, names))


def chosen_fit(study: Study, fit: Fit, best: Best, *, evidence: str | None, among: Iterable[Stack]) -> Chosen:
    for stack in fit:
        stack.check()
    b_values = tuple(map(b_value_of, fit))
    series = " and ".join(dict.fromkeys(stack.series for stack in fit))
    label = f"the ADC computed from b = {', '.join(map(str, b_values))} of {series}"
    stored = ComputedAdc(label, tuple(map(study.stored, fit)), b_values)
    return Chosen(fit[0], stored, _record(label, best, evidence, [each.series for each in among if each is not fit[0]]))


def _record(source: str, best: Best, evidence: str | None, alternatives: Sequence[str]) -> ChosenInput:
    """`evidence` says what made the winner a candidate, and is None if the user named it."""
    reason = "; ".join([evidence, *best.reasons]) if evidence else OVERRIDDEN
    return ChosenInput(source=source, reason=reason, alternatives=tuple(alternatives))
