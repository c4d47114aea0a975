"""`model.json`: all that inference needs to know about a model, and where the model came from."""

import hashlib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from cspca.errors import ModelError
from cspca.model.calibration import Calibration
from cspca.model.extraction import CandidateLimits, Extraction
from cspca.model.graph import Graph
from cspca.model.provenance import Provenance
from cspca.model.ranking import Ranking
from cspca.model.threshold import Threshold
from cspca.model.view import Framing, View
from cspca.system.storage import read_versioned

FORMAT_VERSION = 2
MANIFEST_NAME = "model.json"
BOX_DETECTOR_NAME = "box-detector.json"
"""What the model folder of a box detector has in place of a manifest."""
_PACKAGE = Path(__file__).resolve().parents[1]
STARTER_MODEL = _PACKAGE / "weights" if (_PACKAGE / "weights").is_dir() else _PACKAGE.parents[1] / "weights"
"""Inside the package in a wheel and in the image, and at the top of a checkout."""


class Member(Struct, frozen=True, kw_only=True):
    """One fold's network.

    Attributes:
        graph: Its place in `Manifest.graphs`.
        chosen_by_score: Its step won on the held-out cases, which flatters its figures on them.
        held_out: The voxel hashes of exams that it did not train on. It trained on all others of the provenance.
    """

    fold: int
    graph: int = 0
    file: Annotated[str, Meta(pattern=r"^[\w-]+\.safetensors$")]
    sha256: str
    step: int
    chosen_by_score: bool = False
    held_out: tuple[str, ...] = ()


class ModelIdentity(Struct, frozen=True, kw_only=True):
    """How a result names its model. `digest` changes with its name, weights or calibration."""

    name: str
    digest: str
    folds: tuple[int, ...]
    real_exams: int
    simulated_exams: int

    def __str__(self) -> str:
        simulated = f" and {self.simulated_exams} simulated ones" if self.simulated_exams else ""
        return f"{self.name} ({self.digest}), trained on {self.real_exams} real exams{simulated}"


class Manifest(Struct, frozen=True, kw_only=True):
    """All that decides a result, but for the weights. The graphs share one spacing."""

    format_version: int = FORMAT_VERSION
    name: str
    extraction: Extraction
    candidates: CandidateLimits = msgspec.field(default_factory=CandidateLimits)
    ranking: Ranking | None = None
    threshold: Threshold | None = None
    calibration: Calibration
    members: Annotated[tuple[Member, ...], Meta(min_length=1)]
    provenance: Provenance
    graphs: Annotated[tuple[Graph, ...], Meta(min_length=1)]

    @property
    def spacing(self) -> tuple[float, ...]:
        return self.graphs[0].view.spacing

    @property
    def finds_gland(self) -> bool:
        """Whether it outlines the gland well enough to measure it, which the paper's models do not."""
        return any(graph.view.framing is Framing.GLAND for graph in self.graphs)

    def member(self, fold: int) -> Member:
        members = {member.fold: member for member in self.members}
        if fold not in members:
            raise ModelError(f"The model {self.name} has no fold {fold}: choose one of {sorted(members)}.")
        return members[fold]

    def identity(self, folds: Iterable[int] | None = None) -> ModelIdentity:
        return ModelIdentity(
            name=self.name,
            digest=hashlib.sha256(msgspec.json.encode(self._what_decides_results())).hexdigest()[:12],
            folds=tuple(folds or (member.fold for member in self.members)),
            real_exams=self.provenance.real_exams,
            simulated_exams=self.provenance.simulated_exams,
        )

    def _what_decides_results(self) -> list[object]:
        """What the digest is of. Settings that format 1 lacked count only where they differ from its constants."""
        views = [graph.view for graph in self.graphs]
        calibration = msgspec.to_builtins(self.calibration)
        settings = [views, self.candidates, self.ranking, self.threshold, calibration.pop("age")]
        constants = [[View(framing=views[0].framing, dimensions=views[0].dimensions)], CandidateLimits(), *[None] * 3]
        weights = [member.sha256 for member in self.members]
        essence = [self.name, weights, views[0].framing, self.extraction, calibration]
        return essence if settings == constants else [*essence, *settings]


def model_folder(model: str | PathLike[str] | None) -> Path:
    """The folder of a model that a user named. None and "starter" name the model that cspca comes with.

    A command line drops the `./` from a path, so a model folder called `starter` in the current folder goes first.
    """
    if model is None or (str(model) == "starter" and not Path(model, MANIFEST_NAME).is_file()):
        return STARTER_MODEL
    return Path(model)


def read_manifest(folder: Path) -> Manifest:
    """Read a folder's `model.json`, of this format or an earlier one."""
    if (folder / BOX_DETECTOR_NAME).is_file():
        raise ModelError(
            f"{folder} holds a box detector, which is only a comparison for `cspca experiment` and cannot predict: "
            "name the model of another recipe."
        )
    if not (folder / MANIFEST_NAME).is_file():
        raise ModelError(f"{folder} has no {MANIFEST_NAME}: name a model folder, such as RUN/model from `cspca train`.")
    return read_versioned(
        folder / MANIFEST_NAME, Manifest, newest=FORMAT_VERSION, migrations={1: _from_format_1}, error=ModelError
    )


class _Format1Counts(Struct):
    real_exams: int
    simulated_exams: int


class _Format1(Struct):
    members: list[dict[str, Any]]
    provenance: dict[str, Any]


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one graph, and knew its exams by hashes of their names, which no `Manifest` may pass on."""
    old = msgspec.convert(fields, _Format1)
    counts = msgspec.convert(old.provenance, _Format1Counts)
    return fields | {
        "graphs": [{"view": fields.get("view"), "layers": fields.get("layers")}],
        "members": [member | {"held_out": []} for member in old.members],
        "provenance": old.provenance | {"unhashed_exams": counts.real_exams + counts.simulated_exams},
    }
