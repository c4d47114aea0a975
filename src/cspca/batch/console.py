"""What a batch says on the console. None of it names a patient, unless that is asked for."""

from collections.abc import Iterator, Sequence

from cspca.imaging.clinical import DensitySource
from cspca.readers.cases import CaseSource
from cspca.readers.scans import LEFT_OUT
from cspca.readers.volumes.naming import printable
from cspca.writers.report.wording import answer
from cspca.writers.result import Result


def plan_lines(case: CaseSource, *, identify: bool) -> Iterator[str]:
    """For `--dry-run`: which scans a case would use and why, or why it would be refused."""
    yield case.name
    if identify and case.identity:
        known = (case.identity.patient_name, case.identity.patient_id, case.identity.study_date)
        yield f"  patient: {printable('; '.join(filter(None, known)))}"
    for scan, choice in case.choices.items():
        yield f"  {scan}: {choice.source} ({choice.reason})"
        yield from (f"       not chosen: {alternative}" for alternative in choice.alternatives)
    if case.clinical.density is not None:
        yield f"  PSA density: {case.clinical.density:.2f} ng/mL²"
    elif case.clinical.psa:
        yield f"  PSA: {case.clinical.psa:g} ng/mL, to be divided by the volume of the gland that is found"
    if case.hbv_fault:
        yield f"  {LEFT_OUT} {case.hbv_fault}"
    if case.refusal:
        yield f"  REFUSED. {case.refusal}"


def case_line(result: Result) -> str:
    """A finished case's answer, with its likelihood and flags."""
    likelihood = [] if result.likelihood is None else [f"Likelihood {result.likelihood:.2f}."]
    return " ".join([f"{result.case}: {answer(result)}.", *likelihood, *result.flags])


def density_line(results: Sequence[Result]) -> str:
    """How many results have a PSA density, so that a table that fits no case does not go unnoticed."""
    known = sum(result.psa_density is not None for result in results)
    measured = sum(result.psa_density_source is DensitySource.MEASURED_VOLUME for result in results)
    count = f"{known} of {len(results)} cases got a PSA density"
    if not known:
        return f"{count}. It comes from a table of PSA values, given with --clinical."
    return f"{count}, {measured} of them from the measured volume of the gland." if measured else f"{count}."
