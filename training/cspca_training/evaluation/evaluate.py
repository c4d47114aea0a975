"""`cspca evaluate`: from folders of predictions and labels to `metrics.json`, `case_scores.csv` and plots."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from cspca.system.storage import write_json
from cspca.writers.table import Cell, write_table
from cspca_training.dataset import Annotation
from cspca_training.evaluation.bootstrap import Bootstrap
from cspca_training.evaluation.folders import Evaluation, choose_cases, score_folder
from cspca_training.evaluation.labels import open_labels
from cspca_training.evaluation.outputs import open_outputs
from cspca_training.evaluation.plots import draw_curves
from cspca_training.evaluation.report import Comparison, Report
from cspca_training.evaluation.scores import CaseScore


def evaluate(
    predictions: Path, truth: Path, out: Path, *, against: Path | None = None, subset: bool = False, rounds: int = 1000
) -> Report:
    """Score a folder of predictions, and write the results into `out`.

    Args:
        predictions: From `cspca predict`, or another tool's detection maps or nnDetection boxes.
        truth: A `picai_labels` checkout, a prepared data set, or a folder of masks.
        out: The folder to write into.
        against: Another model's predictions, to compare with case by case.
        subset: Score only the cases that every folder was given, even where nothing accounts for the others.
        rounds: Of the bootstrap.
    """
    labels = open_labels(truth)
    folders = [open_outputs(folder) for folder in (predictions, against) if folder]
    names = choose_cases(folders, labels, subset=subset)
    evaluations = [score_folder(outputs, labels, names) for outputs in folders]
    bootstraps = [Bootstrap.of(evaluation.scores.cases, rounds=rounds) for evaluation in evaluations]
    report = Report.of(evaluations[0], bootstraps[0])
    if against:
        report = replace(report, comparison=Comparison.of(evaluations[0], evaluations[1], bootstraps))
    _write_cases(evaluations, out / "case_scores.csv")
    draw_curves(evaluations, bootstraps, out)
    write_json(out / "metrics.json", report)
    return report


def _write_cases(evaluations: Sequence[Evaluation], path: Path) -> None:
    rows = [_truth_cells(evaluations[0], case) for case in evaluations[0].scores.cases]
    for prefix, evaluation in zip(("", "other_"), evaluations, strict=False):
        for row, case in zip(rows, evaluation.scores.cases, strict=True):
            row |= {prefix + column: cell for column, cell in _prediction_cells(evaluation, case).items()}
    write_table(path, list(rows[0]), rows)


def _truth_cells(evaluation: Evaluation, case: CaseScore) -> dict[str, Cell]:
    marked, scribbled = sum(match.lesion for match in case.matches), case.annotation is Annotation.SCRIBBLES
    return {
        "case": case.name,
        "patient": case.patient,
        "annotation": case.annotation,
        "simulated": evaluation.is_simulated(case),
        "lesions": None if scribbled else marked,
        "scribbles": marked if scribbled else None,
    }


def _prediction_cells(evaluation: Evaluation, case: CaseScore) -> dict[str, Cell]:
    scribbled = case.annotation is Annotation.SCRIBBLES
    return {
        "likelihood": case.likelihood,
        "hits": None if scribbled else case.hits,
        "false_positives": None if scribbled else sum(not match.lesion for match in case.matches),
        "best_iou": max((match.overlap for match in case.matches if match.lesion and not scribbled), default=None),
        "scribbles_touched": case.hits if scribbled else None,
        "gland_dice": case.gland_dice,
        "trained_on": evaluation.trained_on(case),
        "error": evaluation.outputs.failures.get(case.name),
    }
