"""`cspca experiment`, `tables`, `sweep` and `nndetection`: the paper's experiments."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cspca.system.hardware import Device
from cspca_training.cli.options import DeviceOption, SetOption, StepsOption, recipe_overrides

DatasetArgument = Annotated[str, Argument(help="A data set from `cspca prepare`, as FOLDER or NAME=FOLDER.")]
OutputOption = Annotated[Path, Option("--output", "-o", help="The output folder. Name it again to resume.")]


def experiment(
    dataset: DatasetArgument,
    output: OutputOption,
    test: Annotated[
        list[str] | None, Option(help="An outside test set, prepared, as FOLDER or NAME=FOLDER; repeatable.")
    ] = None,
    recipe: Annotated[
        list[str] | None,
        Option(
            help="A recipe, `paper` (the eight U-Nets), `boxes` (the two box detectors), `scribbles` (appendix F),"
            " scribbles-STRATEGY, or `reference` (3D supervised within each test set); repeatable."
            " Default: paper, boxes, scribbles and reference."
        ),
    ] = None,
    fold: Annotated[list[int] | None, Option(help="Train only this fold; repeatable.")] = None,
    steps: StepsOption = None,
    settings: SetOption = None,
    device: DeviceOption = Device.AUTO,
    tables: Annotated[bool, Option(help="Finish by writing the tables and figures of all that OUTPUT holds.")] = True,
) -> None:
    """Cross-validate the paper's recipes, test them on outside data, and write the paper's tables and figures.

    Several processes may share OUTPUT if each takes other recipes.

    Example: cspca experiment picai/ --test prostate158/ -o experiment/
    """
    from cspca_training.experiment.assembly import assemble
    from cspca_training.experiment.plan import NamedSet, plan_experiment
    from cspca_training.experiment.running import run_rows

    training, tests = NamedSet.open(dataset), [NamedSet.open(each) for each in test or ()]
    rows = plan_experiment(training, tests, recipes=recipe, folds=fold, overrides=recipe_overrides(settings, steps))
    run_rows(rows, output, device=device)
    if tables:
        assemble(output)


def tables(output: Annotated[Path, Argument(help="The output folder of `cspca experiment`.")]) -> None:
    """Write an experiment's tables and figures from OUTPUT/results alone, with no models or data.

    Example: cspca tables experiment/
    """
    from cspca_training.experiment.assembly import assemble

    assemble(output)


def sweep(
    dataset: DatasetArgument,
    output: OutputOption,
    recipe: Annotated[str, Option(help="A recipe's name, or a TOML file.")] = "paper-2d-it",
    vary: Annotated[
        list[str] | None, Option(help="FIELD=[VALUE, ...]; repeatable. Default: the paper's grid for the recipe.")
    ] = None,
    fold: Annotated[list[int] | None, Option(help="Score on this fold; repeatable. Default: the first.")] = None,
    steps: StepsOption = None,
    settings: SetOption = None,
    device: DeviceOption = Device.AUTO,
) -> None:
    """Search a grid of recipe fields, and rank its points by PI-CAI score in OUTPUT/sweep.csv.

    Example: cspca sweep picai/ -o sweep/ --recipe paper-2d-cb --vary 'loss.constraint_weight=[1e-5,1e-4]'
    """
    from cspca_training.cli.overrides import parse_settings
    from cspca_training.experiment.plan import NamedSet
    from cspca_training.experiment.sweep import sweep as run_sweep

    grid, overrides = parse_settings(vary or ()), recipe_overrides(settings, steps)
    run_sweep(NamedSet.open(dataset), recipe, output, vary=grid, overrides=overrides, folds=fold, device=device)


def nndetection(
    dataset: Annotated[Path, Argument(help="A data set from `cspca prepare`.")],
    output: Annotated[Path, Option("--output", "-o", help="A new task folder, named like Task101_csPCa.")],
    weak: Annotated[bool, Option("--weak", help="Frame each lesion's scribbles, and not its whole mask.")] = False,
    test: Annotated[list[Path] | None, Option(help="A prepared data set to predict; repeatable.")] = None,
) -> None:
    """Export a task for nnDetection, with cuboids as labels. `cspca evaluate` scores the boxes that it predicts.

    Example: cspca nndetection picai/ --weak -o nndetection/Task102_csPCaWeak
    """
    from cspca_training.dataset import Dataset
    from cspca_training.experiment.nndetection import export_task

    export_task(Dataset.open(dataset), output, weak=weak, tests=[Dataset.open(each) for each in test or ()])
