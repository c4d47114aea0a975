"""`summary.csv`: one row a case, in the order in which a reader should look at them."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from cspca.writers.report.wording import answer
from cspca.writers.result import LesionResult, Result
from cspca.writers.table import Cell, write_table

SUMMARY_NAME = "summary.csv"
COLUMNS = (
    "case",
    "status",
    "answer",
    "likelihood",
    "likelihood_kind",
    "threshold",
    "suspicious_lesions",
    "lesions",
    "top_score",
    "top_side",
    "top_level",
    "top_sector",
    "top_axial_diameter_mm",
    "top_volume_ml",
    "gland_volume_ml",
    "psa_density",
    "psa_density_source",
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
    """Results by falling likelihood, then those that have none, and then the cases that have no result."""

    def place(entry: Entry) -> tuple[bool, bool, float, str]:
        if entry.result is None or entry.result.likelihood is None:
            return entry.result is None, True, 0.0, entry.case
        return False, False, -entry.result.likelihood, entry.case

    return sorted(entries, key=place)


def write_summary(entries: Iterable[Entry], path: Path) -> None:
    """Numbers are rounded as in the report. `result.json` has them in full."""
    write_table(path, COLUMNS, map(_row, by_likelihood(entries)))


def _row(entry: Entry) -> dict[str, Cell]:
    row: dict[str, Cell] = {"case": entry.case, "status": entry.status, "error": entry.error}
    result = entry.result
    if result is None:
        return row
    row |= {
        "answer": answer(result),
        "likelihood": _rounded(result.likelihood, 2),
        "likelihood_kind": result.likelihood_kind,
        "threshold": f"{result.threshold.score:.3g}" if result.threshold else None,
        "psa_density": _rounded(result.psa_density, 2),
        "psa_density_source": result.psa_density_source,
        "flags": " ".join(result.flags),
        "model": str(result.model),
    }
    if result.is_determined:  # otherwise "0 lesions" would read as a negative
        row |= {
            "suspicious_lesions": len(result.suspicious_lesions),
            "lesions": len(result.lesions),
            "gland_volume_ml": _rounded(result.gland_volume_ml, 0),
        }
    return row | _top_cells(result.lesions[0]) if result.lesions else row


def _top_cells(top: LesionResult) -> dict[str, Cell]:
    return {
        "top_score": _rounded(top.score, 2),
        "top_side": top.side,
        "top_level": top.level,
        "top_sector": top.sector,
        "top_axial_diameter_mm": _rounded(top.axial_diameter_mm, 0),
        "top_volume_ml": _rounded(top.volume_ml, 1),
    }


def _rounded(number: float | None, decimals: int) -> str | None:
    return None if number is None else f"{number:.{decimals}f}"
