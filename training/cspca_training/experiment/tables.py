"""The paper's tables as Markdown and CSV, with its printed values beside ours."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

from msgspec.structs import asdict

from cspca.system.storage import whole_file
from cspca.writers import table
from cspca_training.evaluation.metrics import Metric
from cspca_training.experiment.comparison import MAIN_METRICS, Comparison, cell_of, printed
from cspca_training.experiment.findings import findings
from cspca_training.experiment.names import row_label
from cspca_training.experiment.results import Cell, Row, SetResult

FURTHER_METRICS = (Metric.MAX_SENSITIVITY, Metric.FP_PER_PATIENT)
LEGEND = """\
Each entry is the mean ± standard deviation over folds, with the ensemble in brackets. † marks one of our models that
stays under 1 false positive a patient, for which the maximum sensitivity stands in. The paper's recipes choose their
checkpoints on the validation folds, which flatters their cross-validated figures. "Paper" is what Trombetta et al.
(MIDL 2024) print for their real exams. Some of their entries repeat or contradict others, so read them with care."""


def write_tables(rows: Sequence[Row], comparisons: Sequence[Comparison], out: Path) -> None:
    """Write `tables.md`, `tables.csv` (one line a data set, row and metric) and `folds.csv` (one line a model)."""
    with whole_file(out / "tables.md") as partial:
        partial.write_text("\n\n".join(_sections(rows, comparisons)) + "\n", encoding="utf-8")
    for name, records in {"tables": _cell_records(comparisons), "folds": _fold_records(comparisons)}.items():
        lines = list(records)
        table.write_table(out / f"{name}.csv", list(lines[0]), lines)


def _sections(rows: Sequence[Row], comparisons: Sequence[Comparison]) -> Iterator[str]:
    yield "# Results"
    if simulated := [_text(comparison.name) for comparison in comparisons if comparison.simulated]:
        yield f"**Simulated data: {', '.join(simulated)}.** Those figures say little about real exams."
    yield LEGEND
    for comparison in comparisons:
        yield from _set_sections(comparison)
    yield "## The paper's findings"
    yield "In how many configurations each holds: one for each dimension, data set, metric, and mean or ensemble."
    ours, paper = findings([comparison.ours for comparison in comparisons]), findings(list(printed().values()))
    yield _markdown(["Finding", "Here", "In the paper's tables"], ([f, str(ours[f]), str(paper[f])] for f in ours))
    yield "## Budget"
    yield _markdown(["Row", "Folds", "Steps a fold", "Batch", "Minutes", "Hardware", "Settings"], map(_budget, rows))


def _set_sections(comparison: Comparison) -> Iterator[str]:
    some = next(iter(comparison.results.values()))
    yield f"## {_text(comparison.title)}: {'outside test set' if comparison.outside else 'cross-validation'}"
    yield (
        f"{some.cases} cases, {some.positive_cases} of them positive. "
        f"The paper's values are those of its {comparison.paper_set} set."
    )
    yield _beside_paper(comparison, comparison.main_rows, MAIN_METRICS)
    yield _beside_paper(comparison, comparison.main_rows, FURTHER_METRICS)
    yield "The counts are summed over folds, with the ensemble's in brackets."
    yield _markdown(
        ["Model", "Gland Dice", "Cases", "Positive", "Lesions", "Hits at 1 FP", "Hits", "False positives"],
        ([_text(row_label(row)), *_counts(result)] for row, result in comparison.results.items()),
    )
    if comparison.scribble_rows:
        yield "Scribble strategies, with 2D CE + IT + CB:"
        yield _beside_paper(comparison, comparison.scribble_rows, MAIN_METRICS)


def _beside_paper(comparison: Comparison, rows: Sequence[str], metrics: Sequence[Metric]) -> str:
    def entry(row: str, metric: Metric, *, paper: bool) -> str:
        grid = comparison.paper if paper else comparison.ours
        false_positives = cell_of(grid, row, Metric.FP_PER_PATIENT).mean
        short = metric is Metric.SENSITIVITY_AT_1FP and false_positives is not None and false_positives < 1
        digits = 2 if metric is Metric.FP_PER_PATIENT else 3
        return _entry(cell_of(grid, row, metric), digits=digits, mark="†" if short and not paper else "")

    columns = list(product(metrics, (False, True)))
    return _markdown(
        ["Model", *("Paper" if paper else metric.label for metric, paper in columns)],
        ([_text(row_label(row)), *(entry(row, metric, paper=paper) for metric, paper in columns)] for row in rows),
    )


def _entry(cell: Cell, *, digits: int = 3, mark: str = "") -> str:
    if cell.mean is None:
        return "n/a"
    spread = "" if cell.sd is None else f" ± {cell.sd:.{digits}f}"
    ensemble = "" if cell.ensemble is None else f" ({cell.ensemble:.{digits}f})"
    return f"{cell.mean:.{digits}f}{spread}{mark}{ensemble}"


def _counts(result: SetResult) -> Iterator[str]:
    yield _entry(result.cell(Metric.GLAND_DICE))
    for count in ("cases", "positive_cases", "lesions", "hits_at_1fp", "hits", "false_positives"):
        total = sum(getattr(fold.counts, count) for fold in result.folds.values())
        yield f"{total} ({getattr(result.ensemble.counts, count)})" if result.ensemble else str(total)


def _budget(row: Row) -> list[str]:
    settings = ", ".join(f"{field}={json.dumps(value)}" for field, value in row.overrides.items())
    folds, minutes = ", ".join(map(str, row.validation.folds)), f"{row.training_seconds / 60:.1f}"
    return [_text(row.name), folds, str(row.steps), str(row.batch), minutes, _text(row.hardware), _text(settings)]


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _text(name: str) -> str:
    return re.sub(r"([\\|<>*`\[])", r"\\\1", " ".join(name.split()))


def _cell_records(comparisons: Sequence[Comparison]) -> Iterator[dict[str, table.Cell]]:
    for comparison in comparisons:
        for (row, result), metric in product(comparison.results.items(), Metric):
            paper = asdict(cell_of(comparison.paper, row, metric))
            yield {
                **_place(comparison, row),
                "metric": metric,
                "folds": len(result.values(metric)),
                **asdict(result.cell(metric)),
                "paper_set": comparison.paper_set,
                **{f"paper_{name}": value for name, value in paper.items()},
            }


def _fold_records(comparisons: Sequence[Comparison]) -> Iterator[dict[str, table.Cell]]:
    for comparison in comparisons:
        for row, result in comparison.results.items():
            for fold, figures in [*result.folds.items(), ("ensemble", result.ensemble)]:
                if figures:
                    metrics = {str(metric): value for metric, value in figures.metrics.items()}
                    yield {**_place(comparison, row), "fold": str(fold), **metrics, **asdict(figures.counts)}


def _place(comparison: Comparison, row: str) -> dict[str, table.Cell]:
    return {"set": comparison.name, "simulated": comparison.simulated, "row": row}
