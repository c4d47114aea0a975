"""The manifest of a run's model."""

import hashlib
from collections.abc import Mapping

from cspca.likelihood import Calibration
from cspca.model.manifest import Manifest, Member, Provenance, patient_hash
from cspca_training.dataset import Dataset
from cspca_training.export import trace_layers
from cspca_training.initial_model import InitialModel
from cspca_training.network import build_network
from cspca_training.recipe import Recipe
from cspca_training.run import FoldFolder


def describe_model(
    dataset: Dataset, steps: Mapping[FoldFolder, int], recipe: Recipe, *, initial: InitialModel | None, name: str
) -> Manifest:
    """The uncalibrated model that keeps the snapshot at each fold's step."""
    seen = {folder: _patients_seen(dataset, folder.fold, initial) for folder in steps}
    patients = set[str]().union(*seen.values())
    before = initial.manifest.provenance if initial else None
    new = patients - set(before.patients if before else ())
    cases = [case for case in dataset.cases if patient_hash(case.patient) in new]
    real = [case for case in cases if not case.simulated]
    return Manifest(
        name=name,
        view=recipe.view,
        extraction=recipe.extraction,
        calibration=Calibration(),
        members=tuple(
            Member(
                fold=folder.fold,
                file=f"fold-{folder.fold}.safetensors",
                sha256=hashlib.sha256(folder.snapshot(step).read_bytes()).hexdigest(),
                step=step,
                held_out=tuple(sorted(patients - seen[folder])),
            )
            for folder, step in steps.items()
        ),
        provenance=Provenance(
            recipe=recipe.name,
            real_exams=len(real) + (before.real_exams if before else 0),
            real_positive_exams=sum(case.positive for case in real) + (before.real_positive_exams if before else 0),
            simulated_exams=len(cases) - len(real) + (before.simulated_exams if before else 0),
            inserted_lesions=recipe.insertion is not None or bool(before and before.inserted_lesions),
            patients=tuple(sorted(patients)),
            initial_model=str(initial.manifest.identity()) if initial else None,
        ),
        layers=trace_layers(build_network(recipe)),
    )


def _patients_seen(dataset: Dataset, fold: int, initial: InitialModel | None) -> set[str]:
    """Hashes of the patients that a fold's network has trained on, in this run or before it."""
    seen = {patient_hash(case.patient) for case in dataset.cases if case.fold != fold}
    if initial:
        seen |= set(initial.manifest.provenance.patients) - set(initial.member_for(dataset, fold).held_out)
    return seen
