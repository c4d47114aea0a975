"""Recipes: typed, validated TOML files that say how to train."""

import math
import tomllib
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from cspca.errors import InputError
from cspca.model.extraction import Extraction
from cspca.model.view import Framing, View

BUILT_IN = Path(__file__).with_name("recipes")
RECIPE_NAMES = tuple(sorted(path.stem for path in BUILT_IN.glob("*.toml")))

Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Share = Annotated[float, Meta(ge=0, le=1)]
Bounds = tuple[Amount, Amount]


class Strategy(StrEnum):
    """How whole lesion masks become scribbles (the paper's appendix F). Scribbles that a user drew stay as they are."""

    RANDOM_VALID = "random-valid"
    CENTER_DISTANCE = "center-distance"
    RANDOM_DISTANCE = "random-distance"
    EROSION_10 = "erosion-10"
    EROSION_14 = "erosion-14"
    NONE = "none"
    """Keep the whole masks."""


class Objective(StrEnum):
    SUPERVISED = "supervised"
    """Cross-entropy and generalised Dice."""
    PARTIAL_CE = "partial-ce"
    """Partial cross-entropy, and negative cross-entropy for absent classes."""
    SIZE = "size"
    """Partial cross-entropy, and the size constraint."""


class Norm(StrEnum):
    INSTANCE = "instance"
    BATCH = "batch"


class _Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Architecture(_Section, frozen=True, kw_only=True):
    filters: Annotated[tuple[Annotated[int, Meta(ge=2, le=1024)], ...], Meta(min_length=3)] = (32, 64, 128, 256)
    strides: tuple[Annotated[int, Meta(ge=1, le=2)], ...] = (1, 2, 2, 2)
    norm: Norm = Norm.INSTANCE
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.1

    def __post_init__(self) -> None:
        if len(self.filters) != len(self.strides) or self.strides[0] != 1:
            raise ValueError("there must be one stride for each filter count, and the first must be 1")


class Loss(_Section, frozen=True, kw_only=True):
    """The terms of the loss.

    Attributes:
        class_weights: On the cross-entropy of background, gland and lesion.
        average_by_class: Average the cross-entropy within each class, so that a few scribbles count as much as a mask.
        constraint_weight: The paper's λ.
        gland_bounds: The voxels that a present gland may cover in a sample. If left out, 1 to all: the image tag.
        lesion_bounds: The same for lesions.
        hard_negative_weight: On the most lesion-like voxels of each sample that are known not to be lesion.
    """

    objective: Objective = Objective.SIZE
    class_weights: tuple[Amount, Amount, Amount] = (1.0, 0.14, 0.22)
    average_by_class: bool = False
    constraint_weight: Amount = 1e-5
    gland_bounds: Bounds | None = None
    lesion_bounds: Bounds | None = None
    hard_negative_weight: Amount = 0.0

    def __post_init__(self) -> None:
        if any(bounds and bounds[0] > bounds[1] for bounds in (self.gland_bounds, self.lesion_bounds)):
            raise ValueError("a lower bound must not exceed its upper bound")


class Schedule(_Section, frozen=True, kw_only=True):
    """How long and how fast to train.

    Attributes:
        epochs: An epoch is as many draws as there are samples.
        least_steps: A floor under `epochs` for small data sets, when training from scratch.
        steps: If given, in place of both.
        batch: Samples a step, over all processes.
        anneal: Warm the learning rate up, and let it fall to zero along a cosine.
        snapshots: How many evenly spaced checkpoints compete on the validation fold. With 1, the last is kept.
    """

    epochs: Count = 200
    least_steps: Count = 1
    steps: Count | None = None
    batch: Count = 32
    learning_rate: Amount = 1e-3
    weight_decay: Amount = 1e-4
    anneal: bool = False
    gradient_clip: Amount | None = None
    snapshots: Count = 20
    seed: Annotated[int, Meta(ge=0)] = 0


class Insertion(_Section, frozen=True, kw_only=True):
    """Simulated lesions in real lesion-free glands.

    Attributes:
        even_at: With this many positive exams, half of the lesions seen are real; the share grows with their number.
        look_alike_share: How many lesion-free gland slices get a benign finding, painted in the same way.
    """

    even_at: Count = 50
    look_alike_share: Share = 0.6


class Recipe(_Section, frozen=True, kw_only=True):
    """How to train. Left out, a field has the value of the paper's 2D image-tag model.

    Attributes:
        dense_gland: Learn from whole gland masks, which cost no expert time, rather than from scribbles in them.
        scribble_reach_mm: With a dense gland, how far from a lesion scribble the gland may also be lesion.
        augment: Vary the anatomy and the scanner.
        calibrate: Fit the likelihood out of fold, with PSA density. Otherwise it is the top lesion's score.
    """

    name: str
    scribbles: Strategy = Strategy.RANDOM_VALID
    dense_gland: bool = False
    scribble_reach_mm: Annotated[int, Meta(ge=0, le=48)] = 12
    augment: bool = False
    extraction: Extraction = Extraction.ARGMAX
    calibrate: bool = False
    view: View = field(default_factory=View)
    network: Architecture = field(default_factory=Architecture)
    loss: Loss = field(default_factory=Loss)
    schedule: Schedule = field(default_factory=Schedule)
    insertion: Insertion | None = None

    def __post_init__(self) -> None:
        if (self.insertion or self.augment) and self.view.framing is not Framing.GLAND:
            raise ValueError('insertion and augmentation work in physical units, so they need view.framing = "gland"')
        if self.loss.objective is Objective.SUPERVISED and not (self.dense_gland and self.scribbles is Strategy.NONE):
            raise ValueError('the supervised objective needs scribbles = "none" and dense_gland = true')
        if math.prod(self.network.strides) > (16 if self.view.dimensions == 2 else 4):
            raise ValueError("the strides may multiply to at most 16 in 2D and 4 in 3D")


def load_recipe(source: str | Path, overrides: Mapping[str, object] | None = None) -> Recipe:
    """A built-in recipe by name, or a TOML file, with overrides such as `{"schedule.steps": 100}`."""
    path = BUILT_IN / f"{source}.toml" if source in RECIPE_NAMES else Path(source)
    if not path.is_file():
        raise InputError(f"{source} is not a recipe: name a TOML file, or one of {', '.join(RECIPE_NAMES)}.")
    try:
        fields = _read_fields(path)
        for dotted, value in (overrides or {}).items():
            for key in reversed(dotted.split(".")[1:]):
                value = {key: value}
            fields = _merged(fields, {dotted.split(".")[0]: value})
        return msgspec.convert(fields, Recipe)
    except ValueError as error:
        raise InputError(f"The recipe {source} is not valid ({error}): see docs/recipes.md for its fields.") from error


def _read_fields(path: Path) -> dict[str, Any]:
    fields = {"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    if (base := fields.pop("extends", None)) is None:
        if not fields.keys() >= {"view", "network", "loss", "schedule"}:
            raise ValueError('it is not complete, so it must begin with a line such as extends = "default"')
        return fields
    if base not in RECIPE_NAMES:
        raise ValueError(f"`extends` must name a built-in recipe, not {base!r}")
    return _merged(_read_fields(BUILT_IN / f"{base}.toml"), fields)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }
