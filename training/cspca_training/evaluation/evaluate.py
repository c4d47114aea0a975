"""`cspca evaluate`: from a folder of predictions and the truth to figures, plots and a page."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from cspca.readers.tables.sheets import is_table
from cspca_training.evaluation.biopsies import open_biopsies
from cspca_training.evaluation.bootstrap import ROUNDS, Bootstrap
from cspca_training.evaluation.folders import evaluate_folders
from cspca_training.evaluation.output import check_output, write_output
from cspca_training.evaluation.predictions import open_predictions
from cspca_training.evaluation.report import Report, compare_folders
from cspca_training.evaluation.truth import open_labels
from cspca_training.labels.legend import Legend


def evaluate(
    predictions: str | PathLike[str],
    truth: str | PathLike[str],
    output: str | PathLike[str] | None = None,
    *,
    against: str | PathLike[str] | None = None,
    subset: bool = False,
    label_map: Iterable[str] = (),
    rounds: int = ROUNDS,
) -> Report:
    """Score a folder of predictions. `print` the report to read it.

    Args:
        predictions: From `cspca predict`, or another tool's detection maps or nnDetection boxes.
        truth: A table of biopsy results, a `picai_labels` checkout, a prepared data set, or a folder of masks.
        output: The folder for `metrics.json`, the page, the table of cases and the plots. Without it, none is written.
        against: Another model's predictions, to compare with case by case.
        subset: Score only the cases that every folder was given, even where nothing accounts for the others.
        label_map: What the masks' labels mean, as in `["1=gland", "2=lesion"]`.
        rounds: Of the bootstrap.

    Raises:
        CspcaError: An input cannot be used, or `output` holds files that would be lost.
    """
    if output is not None:
        check_output(Path(output))
    folders = [open_predictions(Path(folder)) for folder in (predictions, against) if folder is not None]
    if is_table(Path(truth)):
        ground_truth = open_biopsies(Path(truth), folders)
    else:
        ground_truth = open_labels(Path(truth), Legend.parse(label_map))
    evaluations = evaluate_folders(folders, ground_truth, subset=subset)
    bootstraps = [Bootstrap.of(evaluation.metrics, rounds=rounds) for evaluation in evaluations]
    report = Report.of(evaluations[0], bootstraps[0], rounds=rounds)
    if against is not None:
        report = replace(report, comparison=compare_folders(evaluations, bootstraps, rounds=rounds))
    if output is not None:
        write_output(Path(output), report, evaluations, bootstraps)
    return report
