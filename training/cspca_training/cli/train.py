"""`cspca train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cspca.system.hardware import Device
from cspca_training.cli.options import DeviceOption, SetOption, StepsOption, recipe_overrides

RECIPE_HELP = (
    "default, challenge, paper-{2d,3d}-{supervised,partial-ce,it,cb}, paper-boxes-{full,weak}, or a TOML file. "
    "Without it: default, or with --init that model's own recipe."
)
FIT_ONLY_HELP = "Fit the weights and score nothing, which needs no SimpleITK. Run again without it to write the model."


def train(
    dataset: Annotated[Path, Argument(help="A data set from `cspca prepare`.")],
    output: Annotated[Path, Option("--output", "-o", help="The run folder. Name it again to resume.")],
    recipe: Annotated[str | None, Option(help=RECIPE_HELP)] = None,
    fold: Annotated[list[int] | None, Option(help="Train only this fold; repeatable.")] = None,
    steps: StepsOption = None,
    settings: SetOption = None,
    init: Annotated[str | None, Option(help="Fine-tune this model folder, or `starter`, and say if it helped.")] = None,
    name: Annotated[str | None, Option(help="What results call the model. Default: the run folder's name.")] = None,
    device: DeviceOption = Device.AUTO,
    fit_only: Annotated[bool, Option(help=FIT_ONLY_HELP)] = False,
) -> None:
    """Train a model by cross-validation, or fine-tune one.

    It writes the model to OUTPUT/model, and each exam's result from the fold that did not train on it to OUTPUT/oof.

    Example: cspca train dataset/ --init starter -o runs/ours
    """
    from cspca_training.train import training

    training.train(
        dataset,
        output,
        recipe,
        overrides=recipe_overrides(settings, steps),
        folds=fold,
        init=init,
        name=name,
        device=device,
        fit_only=fit_only,
    )
