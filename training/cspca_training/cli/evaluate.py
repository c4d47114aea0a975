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
    truth: Annotated[
        Path,
        Option(
            help="A table of biopsy results (.csv or .xlsx), a picai_labels checkout, a prepared data set, "
            "or a folder of masks."
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", help="The folder for validation.html, metrics.json and plots.")],
    against: Annotated[Path | None, Option(help="Another model's predictions, to compare with case by case.")] = None,
    subset: Annotated[
        bool, Option("--subset", help="Leave out labelled cases that have no prediction, and do not refuse them.")
    ] = False,
    label_map: Annotated[
        list[str] | None, Option("--map", help="What a label in the masks means, such as 1=gland; repeatable.")
    ] = None,
    bootstrap: Annotated[
        int, Option(min=0, max=100_000, help="How often the patients are resampled for the intervals.")
    ] = 1000,
) -> None:
    """Measure how well predictions agree with biopsy results or lesion masks.

    The table needs a column named case, patient_id or accession_number, and one named csPCa, ISUP or Gleason.
    Masks are scored as PI-CAI does. The exit status is 1 if a labelled case had failed in `predict`.

    Example: cspca evaluate results/ --truth biopsy.csv -o validation/
    """
    from cspca_training.evaluation.evaluate import evaluate as run_evaluation
    from cspca_training.evaluation.page import PAGE_NAME

    report = run_evaluation(
        predictions, truth, output, against=against, subset=subset, label_map=label_map or (), rounds=bootstrap
    )
    typer.echo(report)
    typer.echo(f"Open {output / PAGE_NAME} for the curves and the missed cases.")
    if report.failed or (report.comparison and report.comparison.other.failed):
        raise typer.Exit(1)
