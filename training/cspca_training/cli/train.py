"""`cspca train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cspca.system.hardware import Device
from cspca_training.cli.options import DeviceOption, SetOption, StepsOption, recipe_overrides


def train(
    dataset: Annotated[Path, Argument(help="A data set from `cspca prepare`.")],
    output: Annotated[Path, Option("--output", "-o", help="The run folder. Name it again to resume.")],
    recipe: Annotated[str, Option(help="default, paper-{2d,3d}-{supervised,partial-ce,it,cb}, or a TOML file.")] = (
        "default"
    ),
    fold: Annotated[list[int] | None, Option(help="Train only this fold; repeatable.")] = None,
    steps: StepsOption = None,
    settings: SetOption = None,
    init: Annotated[str | None, Option(help="Fine-tune this model folder, or `starter`.")] = None,
    name: Annotated[str | None, Option(help="What results call the model. Default: the run folder's name.")] = None,
    device: DeviceOption = Device.AUTO,
    fit_only: Annotated[bool, Option(help="Only fit, which needs no SimpleITK. Run again without it to finish.")] = (
        False
    ),
) -> None:
    """Fit a model by cross-validation.

    It writes the model to OUTPUT/model, and the out-of-fold predictions to OUTPUT/oof.

    Example: cspca train dataset/ -o runs/first --recipe paper-2d-cb
    """
    from cspca_training.recipe import load_recipe
    from cspca_training.train.training import train as run_training

    loaded = load_recipe(recipe, recipe_overrides(settings, steps))
    run_training(dataset, output, loaded, folds=fold, init=init, name=name, device=device, fit_only=fit_only)
