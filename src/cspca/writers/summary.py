"""`summary.csv`: one row a case, in the order in which a reader should look at them."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from cspca.writers.result import Result
from cspca.writers.table import Cell, write_table

SUMMARY_NAME = "summary.csv"
COLUMNS = (
    "case",
    "status",
    "likelihood",
    "likelihood_kind",
    "lesions",
    "top_score",
    "top_side",
    "top_volume_ml",
    "gland_volume_ml",
    "psa_density",
    "flags",
    "error",
    "model",
)


class Status(StrEnum):
    DONE = "done"
    EARLIER = "earlier"
    """Done by an earlier run into the same folder, and not in this run's input."""
    OUTDATED = "out of date"
    """Done by an earlier run. Its input or the model has changed since, and doing it again failed."""
    FAILED = "failed"
    PENDING = "pending"
    """Not reached yet: the run stopped, or another rank has it."""


@dataclass(frozen=True)
class Entry:
    """Where one case stands."""

    case: str
    status: Status
    result: Result | None = None
    error: str | None = None


def by_likelihood(entries: Iterable[Entry]) -> list[Entry]:
    """Results by falling likelihood, then the cases that have none."""
    return sorted(entries, key=lambda entry: (-(entry.result.likelihood or 0) if entry.result else 1, entry.case))


def write_summary(entries: Iterable[Entry], path: Path) -> None:
    write_table(path, COLUMNS, map(_row, by_likelihood(entries)))


def _row(entry: Entry) -> dict[str, Cell]:
    row: dict[str, Cell] = {"case": entry.case, "status": entry.status, "error": entry.error}
    if (result := entry.result) is None:
        return row
    row |= {
        "likelihood": result.likelihood,
        "likelihood_kind": result.likelihood_kind,
        "psa_density": result.psa_density,
        "flags": " ".join(result.flags),
        "model": str(result.model),
    }
    if result.is_determined:  # otherwise "0 lesions" would read as a negative
        row |= {"lesions": len(result.lesions), "gland_volume_ml": result.gland_volume_ml}
    for top in result.lesions[:1]:
        row |= {"top_score": top.score, "top_side": top.side, "top_volume_ml": top.volume_ml}
    return row
