"""Findings, and the Markdown that shows them."""

from collections.abc import Iterable
from dataclasses import dataclass

COLUMNS = ("Work", "cspca", "Peer", "Ratio", "Must reach", "Limit")


@dataclass(frozen=True, kw_only=True)
class Row:
    """The cost of some work. Less is better, and a ratio is the peer's cost over ours.

    Attributes:
        target: The least ratio that passes, or with no peer the greatest cost.
        limit: What the unavoidable part of the work costs on this machine.
    """

    work: str
    ours: float
    peer: float | None = None
    target: float | None = None
    limit: float | None = None
    unit: str = "s"

    @property
    def passed(self) -> bool:
        if self.target is None:
            return True
        return self.peer / self.ours >= self.target if self.peer else self.ours < self.target

    def cells(self) -> list[str]:
        target = ""
        if self.target is not None:
            target = f"{self.target:g}x" if self.peer else f"under {self._cost(self.target)}"
        return [
            self.work,
            self._cost(self.ours),
            self._cost(self.peer) if self.peer else "",
            f"**{self.peer / self.ours:.1f}x**" if self.peer else "",
            target if self.passed else f"{target}, MISSED",
            self._cost(self.limit) if self.limit else "",
        ]

    def _cost(self, value: float) -> str:
        return f"{float(f'{value:.3g}'):g} {self.unit}"


@dataclass(frozen=True)
class Note:
    """A sentence for under the table."""

    text: str
    passed: bool = True


def report(findings: Iterable[Row | Note]) -> bool:
    """Print each row as it comes, and then the notes. Return whether all passed."""
    _print_line(COLUMNS)
    _print_line(["---"] + ["--:"] * (len(COLUMNS) - 1))
    notes, passed = [], True
    for finding in findings:
        passed &= finding.passed
        if isinstance(finding, Row):
            _print_line(finding.cells())
        else:
            notes.append(f"- {'' if finding.passed else 'FAILED: '}{finding.text}")
    print("", *notes, sep="\n")
    return passed


def _print_line(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
