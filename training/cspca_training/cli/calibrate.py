"""`cspca calibrate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def calibrate(
    predictions: Annotated[Path, Argument(help="The output of `cspca predict`.")],
    truth: Annotated[Path, Option(help="A table of biopsy results (.csv or .xlsx), as for `cspca evaluate`.")],
    output: Annotated[Path, Option("--output", "-o", help="A new folder for the calibrated model.")],
    model: Annotated[str, Option(help="The model folder that made the predictions, or `starter`.")] = "starter",
    sensitivity: Annotated[
        float, Option(help="The share of exams with csPCa that are to have a suspicious lesion.")
    ] = 0.9,
) -> None:
    """Fit a model's likelihood and threshold to your own biopsy results. Its networks stay as they are.

    It needs 30 exams with csPCa and 30 without, and prints cross-validated figures.

    Example: cspca calibrate results/ --truth biopsy.csv --sensitivity 0.95 -o site-model/
    """
    from cspca_training.evaluation.calibrate import calibrate as run_calibration

    typer.echo(run_calibration(predictions, truth, output, model=model, sensitivity=sensitivity))
