"""Which recipe a run follows."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from cspca_training.dataset import Dataset
from cspca_training.recipe import Recipe, load_recipe
from cspca_training.train.initial_model import InitialModel
from cspca_training.train.run import FORMAT_VERSION, RECORD_NAME, read_run


def choose_recipe(
    given: str | PathLike[str] | Recipe | None,
    overrides: Mapping[str, object] | None,
    *,
    initial: InitialModel | None,
    run: Path,
) -> Recipe:
    """The given recipe, or else the initial model's own, or else `default`; with the overrides.

    A run from an earlier release keeps the recipe that it stored, since the built-in one of that name has changed.
    """
    if isinstance(given, Recipe):
        return load_recipe(given, overrides)
    if (run / RECORD_NAME).is_file():
        record = read_run(run)
        if record.started_in < FORMAT_VERSION and record.recipe.name == Path(given or "default").stem:
            return load_recipe(record.recipe, overrides)
    if given is None:
        return load_recipe(initial.own_recipe() if initial else "default", overrides)
    return load_recipe(given, overrides)


def for_dataset(recipe: Recipe, dataset: Dataset, initial: InitialModel | None) -> Recipe:
    """The recipe without its zone output if nothing could teach that, since the model would report made-up zones."""
    if not recipe.network.zones or (initial and initial.knows_zones()) or dataset.has_zones(dataset.cases):
        return recipe
    return replace(recipe, network=replace(recipe.network, zones=False))
