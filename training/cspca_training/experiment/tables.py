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
from cspca_training.experiment.findings import findings
from cspca_training.experiment.names import BOX_LABELS, row_label
from cspca_training.experiment.results import ROW_METRICS, Cell, Row, SetResult
from cspca_training.experiment.set_tables import MAIN_METRICS, SetTable, cell_of, printed

FURTHER_METRICS = (Metric.MAX_SENSITIVITY, Metric.FP_PER_PATIENT)
LEGEND = """\
Each entry is the mean ± standard deviation over folds, with the ensemble in brackets. † marks one of our models that
stays under 1 false positive a patient, for which the maximum sensitivity stands in. The paper's recipes choose their
checkpoints on the validation folds, which flatters their cross-validated figures. "Paper" is what Trombetta et al.
(MIDL 2024) print for their real exams. Some of their entries repeat or contradict others, so read them with care."""
BOX_LEGEND = """\
The Retina U-Net rows are cspca's own build of nnDetection's network, not nnDetection itself. The paper's values for
nnDetection are left out, since they repeat other rows."""


def write_tables(rows: Sequence[Row], set_tables: Sequence[SetTable], out: Path) -> None:
    """Write `tables.md`, `tables.csv` (one line a data set, row and metric) and `folds.csv` (one line a model)."""
    with whole_file(out / "tables.md") as partial:
        partial.write_text("\n\n".join(_sections(rows, set_tables)) + "\n", encoding="utf-8")
    for name, records in {"tables": _cell_records(set_tables), "folds": _fold_records(set_tables)}.items():
        lines = list(records)
        table.write_table(out / f"{name}.csv", list(lines[0]), lines)


def _sections(rows: Sequence[Row], set_tables: Sequence[SetTable]) -> Iterator[str]:
    yield "# Results"
    simulated = [_text(set_table.name) for set_table in set_tables if set_table.simulated]
    if simulated:
        yield f"**Simulated data: {', '.join(simulated)}.** Those figures say little about real exams."
    yield LEGEND
    if any(row.name in BOX_LABELS for row in rows):
        yield BOX_LEGEND
    for set_table in set_tables:
        yield from _set_sections(set_table)
    yield "## The paper's findings"
    yield "In how many configurations each holds: one for each dimension, data set, metric, and mean or ensemble."
    ours, paper = findings([set_table.ours for set_table in set_tables]), findings(list(printed().values()))
    yield _markdown(
        ["Finding", "Here", "In the paper's tables"], ([name, str(ours[name]), str(paper[name])] for name in ours)
    )
    yield "## Budget"
    yield _markdown(["Row", "Folds", "Steps a fold", "Batch", "Minutes", "Hardware", "Settings"], map(_budget, rows))


def _set_sections(set_table: SetTable) -> Iterator[str]:
    first = next(iter(set_table.results.values()))
    yield f"## {_text(set_table.title)}: {'outside test set' if set_table.outside else 'cross-validation'}"
    yield (
        f"{first.cases} cases, {first.positive_cases} of them positive. "
        f"The paper's values are those of its {set_table.paper_set} set."
    )
    yield _beside_paper(set_table, set_table.main_rows, MAIN_METRICS)
    yield _beside_paper(set_table, set_table.main_rows, FURTHER_METRICS)
    yield "The counts are summed over folds, with the ensemble's in brackets."
    yield _markdown(
        ["Model", "Gland Dice", "Cases", "Positive", "Lesions", "Hits at 1 FP", "Hits", "False positives"],
        ([_text(row_label(row)), *_counts(result)] for row, result in set_table.results.items()),
    )
    if set_table.scribble_rows:
        yield "Scribble strategies, with 2D CE + IT + CB:"
        yield _beside_paper(set_table, set_table.scribble_rows, MAIN_METRICS)


def _beside_paper(set_table: SetTable, rows: Sequence[str], metrics: Sequence[Metric]) -> str:
    def entry(row: str, metric: Metric, *, paper: bool) -> str:
        grid = set_table.paper if paper else set_table.ours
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


def _cell_records(set_tables: Sequence[SetTable]) -> Iterator[dict[str, table.Cell]]:
    for set_table in set_tables:
        for (row, result), metric in product(set_table.results.items(), ROW_METRICS):
            paper = asdict(cell_of(set_table.paper, row, metric))
            yield {
                **_place(set_table, row),
                "metric": metric,
                "folds": len(result.values(metric)),
                **asdict(result.cell(metric)),
                "paper_set": set_table.paper_set,
                **{f"paper_{name}": value for name, value in paper.items()},
            }


def _fold_records(set_tables: Sequence[SetTable]) -> Iterator[dict[str, table.Cell]]:
    for set_table in set_tables:
        for row, result in set_table.results.items():
            for fold, figures in [*result.folds.items(), ("ensemble", result.ensemble)]:
                if figures:
                    metrics = {str(metric): value for metric, value in figures.metrics.items()}
                    yield {**_place(set_table, row), "fold": str(fold), **metrics, **asdict(figures.counts)}


def _place(set_table: SetTable, row: str) -> dict[str, table.Cell]:
    return {"set": set_table.name, "simulated": set_table.simulated, "row": row}
