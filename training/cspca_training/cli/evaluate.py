"""`cspca evaluate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def evaluate(
    predictions: Annotated[
        Path,
        Argument(help="The output of `cspca predict`, RUN/oof, or a folder of detection maps or nnDetection boxes."),
    ],
    truth: Annotated[Path, Option(help="A picai_labels checkout, a prepared data set, or a folder of masks.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for metrics.json, a table and plots.")],
    against: Annotated[Path | None, Option(help="Another model's predictions, to compare with case by case.")] = None,
    subset: Annotated[bool, Option("--subset", help="Cases with no prediction are no part of this test.")] = False,
    bootstrap: Annotated[int, Option(min=0, max=100_000, help="Rounds of the patient-level bootstrap.")] = 1000,
) -> None:
    """Score predictions as PI-CAI does. A case that failed in `predict` counts as wrong, and the exit status is 1.

    Example: cspca evaluate runs/first/oof --truth dataset/ -o scores/
    """
    from cspca_training.evaluation.evaluate import evaluate as run_evaluation

    report = run_evaluation(predictions, truth, output, against=against, subset=subset, rounds=bootstrap)
    typer.echo("\n".join(report.lines()))
    if report.failed or (report.comparison and report.comparison.other.failed):
        raise typer.Exit(1)
