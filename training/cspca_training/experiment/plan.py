"""From the command line's choices to the rows to run. All that can be refused is refused here, before any training."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from cspca.errors import InputError
from cspca_training.dataset import Dataset
from cspca_training.experiment.names import (
    BOX_LABELS,
    REFERENCE,
    REFERENCE_RECIPE,
    SCRIBBLE_RECIPE,
    SCRIBBLES,
    UNET_LABELS,
)
from cspca_training.recipe import Recipe, Strategy, load_recipe

GROUPS = {"paper": list(UNET_LABELS), "boxes": list(BOX_LABELS)}
FULL_EXPERIMENT = (*GROUPS, SCRIBBLES, REFERENCE)
STRATEGIES = [strategy for strategy in Strategy if strategy is not Strategy.NONE]


@dataclass(frozen=True)
class NamedSet:
    name: str
    dataset: Dataset

    @classmethod
    def open(cls, argument: str) -> Self:
        """From NAME=FOLDER, or from a folder, which gives its own name."""
        named = re.fullmatch(r"([\w-]+)=(.+)", argument)
        if named and not Path(argument).exists():
            return cls(named[1], Dataset.open(Path(named[2]).expanduser()))
        return cls(re.sub(r"[^\w-]+", "-", Path(argument).resolve().name), Dataset.open(Path(argument)))


@dataclass(frozen=True, kw_only=True)
class PlannedRow:
    name: str
    recipe: Recipe
    overrides: Mapping[str, object]
    training: NamedSet
    folds: Sequence[int]
    tests: Sequence[NamedSet] = ()


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:12]


def plan_experiment(
    training: NamedSet,
    tests: Sequence[NamedSet],
    *,
    recipes: Sequence[str] | None,
    folds: Sequence[int] | None,
    overrides: Mapping[str, object],
) -> list[PlannedRow]:
    """The rows that `recipes` names: recipes, "paper", "boxes", "scribbles", "scribbles-<strategy>" and "reference"."""
    _check_apart(training, tests)
    rows: dict[str, PlannedRow] = {}
    for choice in recipes or FULL_EXPERIMENT:
        for row in _rows(choice, training, tests, folds, overrides):
            if rows.setdefault(row.name, row).recipe != row.recipe:
                raise InputError(f"Two different recipes are named {row.name}: rename {choice}.")
    if not rows:
        raise InputError("The reference is cross-validated on each test set, and there is none: add --test DATASET.")
    return list(rows.values())


def plan_row(
    recipe: str,
    training: NamedSet,
    *,
    name: str | None = None,
    tests: Sequence[NamedSet] = (),
    folds: Sequence[int] | None,
    overrides: Mapping[str, object],
) -> PlannedRow:
    present = training.dataset.folds
    absent = sorted(set(folds or ()) - set(present))
    if absent:
        raise InputError(f"{training.dataset.folder} has no fold {absent[0]}: choose among {present}.")
    loaded = load_recipe(recipe, overrides)
    if not re.fullmatch(r"\w[\w .+-]*", loaded.name):
        raise InputError(f"{recipe} has the name {loaded.name!r}, which cannot name a folder: use letters and digits.")
    return PlannedRow(
        name=name or loaded.name,
        recipe=loaded,
        overrides=overrides,
        training=training,
        folds=sorted(set(folds or present)),
        tests=tests,
    )


def _rows(
    choice: str,
    training: NamedSet,
    tests: Sequence[NamedSet],
    folds: Sequence[int] | None,
    overrides: Mapping[str, object],
) -> Iterator[PlannedRow]:
    strategies = [strategy for strategy in STRATEGIES if choice in (SCRIBBLES, f"{SCRIBBLES}-{strategy}")]
    if choice == REFERENCE:
        for test in tests:
            yield plan_row(REFERENCE_RECIPE, test, name=f"{REFERENCE}-{test.name}", folds=folds, overrides=overrides)
    elif not strategies:
        for recipe in GROUPS.get(choice, [choice]):
            yield plan_row(recipe, training, tests=tests, folds=folds, overrides=overrides)
    for strategy in strategies:
        # The recipe's own strategy is its row of the main tables, so that it trains only once.
        own = strategy == load_recipe(SCRIBBLE_RECIPE).scribbles
        name, change = (None, {}) if own else (f"{SCRIBBLES}-{strategy}", {"scribbles": strategy.value})
        yield plan_row(
            SCRIBBLE_RECIPE, training, name=name, tests=tests, folds=folds, overrides={**overrides, **change}
        )


def _check_apart(training: NamedSet, tests: Sequence[NamedSet]) -> None:
    names = [training.name]
    patients = {case.patient for case in training.dataset.cases}
    exams = {case.voxel_hash for case in training.dataset.cases if case.voxel_hash}
    for test in tests:
        repeated = [case.name for case in test.dataset.cases if case.voxel_hash in exams]
        shared = sorted(patients & {case.patient for case in test.dataset.cases})
        if shared:
            raise InputError(
                f"{test.dataset.folder} is no outside test set: {len(shared)} of its patients, such as {shared[0]}, "
                f"are also in {training.dataset.folder}. Prepare it without them or, if they are other people, "
                "with other IDs in a `patient` column."
            )
        if repeated:
            raise InputError(
                f"{test.dataset.folder} is no outside test set: {len(repeated)} of its exams, such as {repeated[0]}, "
                f"are also in {training.dataset.folder} under other names. Prepare it without them."
            )
        if test.name in names:
            raise InputError(f"Two data sets are named {test.name}: write --test OTHER-NAME={test.dataset.folder}.")
        names.append(test.name)
