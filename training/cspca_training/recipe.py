"""Recipes: typed, validated TOML files that say how to train."""

import math
import tomllib
from collections.abc import Mapping
from enum import StrEnum
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

from cspca.errors import InputError
from cspca.imaging.working import shape_of
from cspca.model.extraction import CandidateLimits, Extraction
from cspca.model.view import Framing, View
from cspca.pipeline.normalisation import CENTRAL_CROP_MM
from cspca_training.recipes.faults import describe_fault
from cspca_training.recipes.sections import (
    Architecture,
    Augmentation,
    Boxes,
    Insertion,
    Loss,
    Millimetres,
    Objective,
    Schedule,
    Section,
)

BUILT_IN = Path(__file__).with_name("recipes")
RECIPE_NAMES = tuple(sorted(path.stem for path in BUILT_IN.glob("*.toml")))
REQUIRED_TABLES = {"view", "network", "loss", "schedule"}
"""Of a file that extends no recipe."""

PatchLength = Annotated[float, Meta(ge=12, le=192)]


class Strategy(StrEnum):
    """How whole lesion masks become scribbles (the paper's appendix F). Scribbles that a user drew stay as they are."""

    RANDOM_VALID = "random-valid"
    CENTER_DISTANCE = "center-distance"
    RANDOM_DISTANCE = "random-distance"
    EROSION_10 = "erosion-10"
    EROSION_14 = "erosion-14"
    NONE = "none"
    """Keep the whole masks."""


class Recipe(Section, frozen=True, kw_only=True):
    """How to train. Left out, a field has the value of the paper's 2D image-tag model.

    Attributes:
        dense_gland: Learn from whole gland masks, which cost no expert time, rather than from scribbles in them.
        gland_margin_mm: With a dense gland, how far beyond it a lesion that is not outlined may reach.
        scribble_reach_mm: How far from its scribble it may reach, even if that is farther from the gland.
        patch_mm: What a gland-framed sample shows, as (x, y, z). In 2D it is one slice thick.
        augment: Vary the anatomy and the scanner, as `augmentation` says.
        rerank: Fit a second stage that ranks the candidates, out of fold, and keep it if it helps.
        calibrate: Fit the likelihood out of fold, with PSA density and age. Otherwise it is the top lesion's score.
        held_back_share: The share of patients that no fold trains on, to calibrate the likelihood for the ensemble.
            None is held back if that gives fewer than 30 exams.
        sensitivity: The share of held-out positive exams that must reach the threshold for "suspicious".
    """

    name: str
    scribbles: Strategy = Strategy.RANDOM_VALID
    dense_gland: bool = False
    gland_margin_mm: Millimetres = 6.0
    scribble_reach_mm: Millimetres = 12.0
    patch_mm: tuple[PatchLength, PatchLength, PatchLength] = (96.0, 96.0, 48.0)
    augment: bool = False
    extraction: Extraction = Extraction.ARGMAX
    rerank: bool = False
    calibrate: bool = False
    held_back_share: Annotated[float, Meta(ge=0, le=0.5)] = 0.0
    sensitivity: Annotated[float, Meta(gt=0, le=1)] = 0.9
    view: View = field(default_factory=View)
    network: Architecture = field(default_factory=Architecture)
    loss: Loss = field(default_factory=Loss)
    schedule: Schedule = field(default_factory=Schedule)
    augmentation: Augmentation = field(default_factory=Augmentation)
    candidates: CandidateLimits = field(default_factory=CandidateLimits)
    insertion: Insertion | None = None
    boxes: Boxes | None = None

    def __post_init__(self) -> None:
        if self.insertion and self.view.framing is not Framing.GLAND:
            raise ValueError('inserted lesions have real ADC values, so [insertion] needs view.framing = "gland"')
        if self.loss.objective is Objective.SUPERVISED and not (self.dense_gland and self.scribbles is Strategy.NONE):
            raise ValueError('the supervised objective needs scribbles = "none" and dense_gland = true')
        if self.patch_mm[0] != self.patch_mm[1]:
            raise ValueError("patches must be square, so the first two numbers of patch_mm must be equal")
        slices, width, _ = self.patch_shape
        _check_divisible(width, "pixels wide", self.network.strides)
        if self.view.dimensions == 3:
            _check_divisible(slices, "slices thick", self.network.slice_strides)

    @property
    def patch_shape(self) -> tuple[int, ...]:
        """The voxels (z, y, x) that the network predicts for one sample."""
        extent_mm = self.patch_mm if self.view.framing is Framing.GLAND else CENTRAL_CROP_MM
        slices, *plane = shape_of(extent_mm, self.view.spacing)
        return (slices if self.view.dimensions == 3 else 1, *plane)


def _check_divisible(length: int, unit: str, strides: tuple[int, ...]) -> None:
    total = math.prod(strides)
    if length % total:
        raise ValueError(
            f"a sample is {length} {unit}, which the network's total stride of {total} does not divide, "
            "so network.strides, patch_mm or view.spacing must change"
        )


def load_recipe(source: str | PathLike[str] | Recipe, overrides: Mapping[str, object] | None = None) -> Recipe:
    """A built-in recipe by name, a TOML file or a recipe, with overrides such as `{"schedule.steps": 100}`."""
    fields = msgspec.to_builtins(source) if isinstance(source, Recipe) else _read_fields(_recipe_path(source))
    for dotted, value in (overrides or {}).items():
        fields = _merged(fields, _nested(dotted, value))
    try:
        return msgspec.convert(fields, Recipe)
    except msgspec.ValidationError as error:
        name = source.name if isinstance(source, Recipe) else source
        fault = describe_fault(error, fields, Recipe)
        raise InputError(f"The recipe {name} cannot be used: {fault}. See docs/recipes.md for its fields.") from error


def recipe_from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a format 1 run's recipe, in today's terms. Its fine-tuning had no length of its own."""
    schedule = fields.get("schedule", {})
    return _merged(fields, {"schedule": {"fine_tuning_epochs": schedule.get("epochs", Schedule().epochs)}})


def _recipe_path(source: str | PathLike[str]) -> Path:
    path = BUILT_IN / f"{source}.toml" if source in RECIPE_NAMES else Path(source)
    if not path.is_file():
        raise InputError(f"{source} is not a recipe: name a TOML file, or one of {', '.join(RECIPE_NAMES)}.")
    return path


def _nested(dotted: str, value: object) -> dict[str, Any]:
    """`{"a": {"b": value}}` for "a.b"."""
    first, _, rest = dotted.partition(".")
    return {first: _nested(rest, value) if rest else value}


def _read_fields(path: Path) -> dict[str, Any]:
    """A file's fields, over those of the recipe that it extends."""
    try:
        fields = {"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"The recipe {path} is not UTF-8 text: save it with that encoding.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'The recipe {path} is not valid TOML ({error}): write one field a line, as in scribbles = "none".'
        ) from error
    base = fields.pop("extends", None)
    if base in RECIPE_NAMES:
        return _merged(_read_fields(BUILT_IN / f"{base}.toml"), fields)
    if base is not None:
        raise InputError(
            f"The recipe {path} extends {base!r}, which is not a built-in recipe: use one of {', '.join(RECIPE_NAMES)}."
        )
    if not fields.keys() >= REQUIRED_TABLES:
        raise InputError(f'The recipe {path} is not complete: make its first line extends = "default".')
    return fields


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }
