"""`model.json`: all that inference needs to know about a model, and where the model came from."""

import hashlib
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cspca.errors import ModelError
from cspca.likelihood import Calibration
from cspca.model.graph import Layer
from cspca.storage import read_versioned
from cspca.views import View

FORMAT_VERSION = 1
MANIFEST_NAME = "model.json"
_PACKAGE = Path(__file__).resolve().parents[1]
STARTER_MODEL = _PACKAGE / "weights" if (_PACKAGE / "weights").is_dir() else _PACKAGE.parents[1] / "weights"
"""Inside the package in a wheel and in the image, and at the top of a checkout."""


class Extraction(StrEnum):
    """How probabilities become lesion candidates."""

    ARGMAX = "argmax"
    PEAKS = "peaks"


class ExamKind(StrEnum):
    POSITIVE = "positive"
    NEGATIVE = "negative"
    SIMULATED = "simulated"


class Member(Struct, frozen=True, kw_only=True):
    """One fold's network.

    Attributes:
        chosen_by_score: Its step won on the held-out cases, which flatters its figures on them.
        held_out: It trained on every patient of the model but these.
    """

    fold: int
    file: Annotated[str, Meta(pattern=r"^[\w-]+\.safetensors$")]
    sha256: str
    step: int
    chosen_by_score: bool = False
    held_out: tuple[str, ...]


class Provenance(Struct, frozen=True, kw_only=True):
    """What a model learnt from, and any model that it was fine-tuned from. Exams and patients are named by hashes."""

    recipe: str
    real_exams: int
    real_positive_exams: int
    simulated_exams: int
    inserted_lesions: bool
    exams: dict[str, ExamKind] = msgspec.field(default_factory=dict)
    patients: tuple[str, ...]
    initial_model: str | None = None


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
    format_version: int = FORMAT_VERSION
    name: str
    view: View
    extraction: Extraction
    calibration: Calibration
    members: Annotated[tuple[Member, ...], Meta(min_length=1)]
    provenance: Provenance
    layers: tuple[Layer, ...]

    def member(self, fold: int) -> Member:
        members = {member.fold: member for member in self.members}
        if fold not in members:
            raise ModelError(f"The model {self.name} has no fold {fold}: choose one of {sorted(members)}.")
        return members[fold]

    def identity(self, folds: Iterable[int] | None = None) -> ModelIdentity:
        # Only what decides results, so that a field added in a later release leaves stored digests valid.
        weights = [member.sha256 for member in self.members]
        essence = [self.name, weights, self.view.framing, self.extraction, self.calibration]
        return ModelIdentity(
            name=self.name,
            digest=hashlib.sha256(msgspec.json.encode(essence)).hexdigest()[:12],
            folds=tuple(folds or (member.fold for member in self.members)),
            real_exams=self.provenance.real_exams,
            simulated_exams=self.provenance.simulated_exams,
        )

    def trained_on(self, patient: str, folds: Iterable[int]) -> bool:
        """Whether any of these folds' networks has seen the patient."""
        hashed, used = patient_hash(patient), set(folds)
        return hashed in self.provenance.patients and any(
            hashed not in member.held_out for member in self.members if member.fold in used
        )


def patient_hash(patient: str) -> str:
    return hashlib.sha256(patient.encode()).hexdigest()[:16]


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST_NAME).is_file():
        raise ModelError(f"{folder} has no {MANIFEST_NAME}: name a model folder, such as RUN/model from `cspca train`.")
    return read_versioned(folder / MANIFEST_NAME, Manifest, newest=FORMAT_VERSION, error=ModelError)
