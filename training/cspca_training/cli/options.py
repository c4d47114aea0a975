"""Options that the training commands share."""

from typing import Annotated

from typer import Option

from cspca.system.hardware import Device

StepsOption = Annotated[int | None, Option(min=1, help="Steps a fold, in place of the recipe's schedule.")]
SetOption = Annotated[
    list[str] | None, Option("--set", help="FIELD=VALUE, such as 'network.filters=[16,32,64,128]'; repeatable.")
]
DeviceOption = Annotated[Device, Option(help="Where to compute.")]


def recipe_overrides(settings: list[str] | None, steps: int | None) -> dict[str, object]:
    from cspca_training.cli.overrides import parse_settings

    return parse_settings(settings or ()) | ({} if steps is None else {"schedule.steps": steps})
