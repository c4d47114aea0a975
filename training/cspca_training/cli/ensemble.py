"""`cspca ensemble`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def ensemble(
    models: Annotated[list[str], Argument(help="Two or more model folders, or `starter`, of one voxel spacing.")],
    output: Annotated[Path, Option("--output", "-o", help="A new folder for the joined model.")],
    name: Annotated[str | None, Option(help="What results call the model. Default: the folder's name.")] = None,
) -> None:
    """Join models into one, in which each of their networks has one vote.

    It scores candidates as the first model does. `cspca calibrate` gives it a threshold and likelihood of its own.

    Example: cspca ensemble runs/first/model runs/second/model -o joined/
    """
    from cspca_training.train.joining import join_models

    join_models(models, output, name=name)
