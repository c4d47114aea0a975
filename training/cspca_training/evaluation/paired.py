"""Is one model better than another? Both are scored on the same cases, and on the same bootstrap samples of them."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Self

from msgspec import Struct

from cspca.writers.report.wording import counted
from cspca_training.evaluation.bootstrap import FEWEST_CASES, ROUNDS, Bootstrap, Interval
from cspca_training.evaluation.metrics import Metric, Metrics
from cspca_training.evaluation.wording import LABEL_WIDTH, basis, with_interval

FOR_MASKS = (Metric.SCORE, Metric.AP)
FOR_SCRIBBLES = (Metric.TOUCH_SCORE, Metric.TOUCH_AP)
"""The metrics that may decide, in order. The first that has an interval does, and AUROC comes after both kinds."""


class Verdict(StrEnum):
    """How the first model compares with the second."""

    BETTER = "better"
    WORSE = "worse"
    NOT_DISTINGUISHABLE = "not distinguishable"
    NO_DIFFERENCE = "no difference"


class Difference(Struct, frozen=True, kw_only=True):
    """One metric of both models. `value` is the first's minus the second's, and `basis` gives the first's counts."""

    first: float
    second: float
    value: float
    interval: Interval | None
    basis: str


class PairedComparison(Struct, frozen=True, kw_only=True):
    """Two models on the same cases.

    Attributes:
        decided_by: The metric whose interval gave the verdict. None if there are too few cases for one.
        more_hits: The cases in which the first model finds more lesions than the second.
    """

    cases: int
    positive_cases: int
    differences: dict[Metric, Difference]
    verdict: Verdict
    decided_by: Metric | None
    more_hits: list[str]
    fewer_hits: list[str]

    @classmethod
    def of(cls, first: Metrics, second: Metrics, *, rounds: int = ROUNDS) -> Self:
        """Compare two models, each scored on the same cases."""
        return cls.resampled(first, second, Bootstrap.of(first, rounds=rounds), Bootstrap.of(second, rounds=rounds))

    @classmethod
    def resampled(cls, first: Metrics, second: Metrics, first_rounds: Bootstrap, second_rounds: Bootstrap) -> Self:
        """Compare two models whose bootstraps are at hand."""
        second_hits = {case.name: case.hits for case in second.cases}
        if second_hits.keys() != {case.name for case in first.cases}:
            raise ValueError("A paired comparison needs both models scored on the same cases.")
        differences = {}
        for metric in first.defined:
            ours, theirs = first[metric], second[metric]
            if ours is not None and theirs is not None:
                interval = first_rounds.interval_of_gain(metric, over=second_rounds)
                differences[metric] = Difference(
                    first=ours, second=theirs, value=ours - theirs, interval=interval, basis=basis(metric, first)
                )
        deciding = [*FOR_SCRIBBLES, *FOR_MASKS] if first.is_mostly_scribbled else [*FOR_MASKS, *FOR_SCRIBBLES]
        with_intervals = {metric for metric, difference in differences.items() if difference.interval}
        decided_by = next((metric for metric in [*deciding, Metric.AUROC] if metric in with_intervals), None)
        return cls(
            cases=len(first.cases),
            positive_cases=first.counts.positive_cases,
            differences=differences,
            verdict=_verdict(differences, decided_by),
            decided_by=decided_by,
            more_hits=[case.name for case in first.cases if case.hits > second_hits[case.name]],
            fewer_hits=[case.name for case in first.cases if case.hits < second_hits[case.name]],
        )

    def lines(self, *, first: str, second: str) -> Iterator[str]:
        """A table of both models, given their names, and then the verdict."""
        cases = f"{counted(self.cases, 'case')} ({self.positive_cases} positive)"
        yield f"A is {first} and B is {second}, on the same {cases}."
        yield f"  {'':<{LABEL_WIDTH}} {'A':>6} {'B':>6}  {'A minus B (95 % interval)':<26}  Counts for A"
        for metric, difference in self.differences.items():
            gain = with_interval(difference.value, difference.interval, sign="+")
            values = f"{difference.first:6.3f} {difference.second:6.3f}"
            yield f"  {metric.label:<{LABEL_WIDTH}} {values}  {gain:<26}  {difference.basis}".rstrip()
        if self.more_hits or self.fewer_hits:
            more, fewer = counted(len(self.more_hits), "case"), len(self.fewer_hits)
            yield f"  A finds more lesions than B in {more}, and fewer in {fewer}."
        yield self.sentence(first=first, second=second)

    def sentence(self, *, first: str, second: str) -> str:
        """The verdict, and what it rests on."""
        if self.verdict is Verdict.NO_DIFFERENCE:
            return f"On these cases there is no difference between {first} and {second}."
        link = "from" if self.verdict is Verdict.NOT_DISTINGUISHABLE else "than"
        verdict = f"On these cases {first} is {self.verdict} {link} {second}"
        if self.decided_by is None:
            return f"{verdict}: it takes intervals to tell, from at least {FEWEST_CASES} cases of each kind."
        difference = self.differences[self.decided_by]
        return f"{verdict}: {self.decided_by.label} {with_interval(difference.value, difference.interval, sign='+')}."


def _verdict(differences: dict[Metric, Difference], decided_by: Metric | None) -> Verdict:
    if differences and not any(round(difference.value, 3) for difference in differences.values()):
        return Verdict.NO_DIFFERENCE
    interval = differences[decided_by].interval if decided_by else None
    if interval and interval.low > 0:
        return Verdict.BETTER
    if interval and interval.high < 0:
        return Verdict.WORSE
    return Verdict.NOT_DISTINGUISHABLE
