"""What a batch would do, for `--dry-run`."""

from collections.abc import Iterator

from cspca.readers.cases import CaseSource


def describe(case: CaseSource) -> Iterator[str]:
    """Lines that say which scans a case would use and why, or why it would be refused."""
    yield case.name
    for scan, choice in case.choices.items():
        yield f"  {scan}: {choice.source} ({choice.reason})"
        yield from (f"       not chosen: {alternative}" for alternative in choice.alternatives)
    if case.clinical.density is not None:
        yield f"  PSA density: {case.clinical.density:.3g} ng/mL²"
    if case.refusal:
        yield f"  REFUSED. {case.refusal}"
