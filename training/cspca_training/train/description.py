"""The manifest of a run's model."""

import hashlib
from collections import Counter
from collections.abc import Mapping

from cspca.model.calibration import Calibration
from cspca.model.graph import Graph
from cspca.model.manifest import ExamKind, Manifest, Member, Provenance, patient_hash
from cspca_training.dataset import Case, Dataset
from cspca_training.network.dynunet import build_network
from cspca_training.network.export import trace_layers
from cspca_training.recipe import Recipe
from cspca_training.train.initial_model import InitialModel
from cspca_training.train.run import FoldFolder


def describe_model(
    dataset: Dataset, steps: Mapping[FoldFolder, int], recipe: Recipe, *, initial: InitialModel | None, name: str
) -> Manifest:
    """The uncalibrated model that keeps the snapshot at each fold's step."""
    seen = {folder: _patients_seen(dataset, folder.fold, initial) for folder in steps}
    patients = set[str]().union(*seen.values())
    before = initial.manifest.provenance if initial else None
    trained = [case for case in dataset.cases if any(case.fold != folder.fold for folder in steps)]
    exams = (before.exams if before else {}) | {_exam_hash(case): _exam_kind(case) for case in trained}
    counts = Counter(exams.values())
    return Manifest(
        name=name,
        extraction=recipe.extraction,
        calibration=Calibration(),
        members=tuple(
            Member(
                fold=folder.fold,
                file=f"fold-{folder.fold}.safetensors",
                sha256=hashlib.sha256(folder.snapshot(step).read_bytes()).hexdigest(),
                step=step,
                chosen_by_score=len(folder.read_fit().snapshots) > 1,
                held_out=tuple(sorted(patients - seen[folder])),
            )
            for folder, step in steps.items()
        ),
        provenance=Provenance(
            recipe=recipe.name,
            real_exams=counts[ExamKind.POSITIVE] + counts[ExamKind.NEGATIVE],
            real_positive_exams=counts[ExamKind.POSITIVE],
            simulated_exams=counts[ExamKind.SIMULATED],
            inserted_lesions=recipe.insertion is not None or bool(before and before.inserted_lesions),
            exams=dict(sorted(exams.items())),
            patients=tuple(sorted(patients)),
            initial_model=str(initial.manifest.identity()) if initial else None,
        ),
        graphs=(Graph(view=recipe.view, layers=trace_layers(build_network(recipe))),),
    )


def _patients_seen(dataset: Dataset, fold: int, initial: InitialModel | None) -> set[str]:
    """Hashes of the patients that a fold's network has trained on, in this run or before it.

    Case names count as patients too, since a folder of masks knows no other.
    """
    seen = {patient_hash(name) for case in dataset.cases if case.fold != fold for name in (case.patient, case.name)}
    if initial:
        seen |= set(initial.manifest.provenance.patients) - set(initial.member_for(dataset, fold).held_out)
    return seen


def _exam_hash(case: Case) -> str:
    """A simulated exam can have the name of the real one whose anatomy it borrows."""
    return patient_hash(f"{case.patient}/{case.name}/{case.simulated}")


def _exam_kind(case: Case) -> ExamKind:
    if case.simulated:
        return ExamKind.SIMULATED
    return ExamKind.POSITIVE if case.positive else ExamKind.NEGATIVE
