"""The manifest of a run's model."""

from collections.abc import Mapping

import msgspec

from cspca.model.calibration import Calibration
from cspca.model.graph import Graph
from cspca.model.manifest import Manifest, Member
from cspca.model.provenance import Provenance
from cspca.system.storage import checksum
from cspca_training.dataset import Case
from cspca_training.network.dynunet import build_network
from cspca_training.network.export import trace_layers
from cspca_training.train.job import Job

_UNTRAINED = Provenance(recipe="", real_exams=0, real_positive_exams=0, simulated_exams=0, inserted_lesions=False)


def describe_model(job: Job, steps: Mapping[int, int]) -> Manifest:
    """The model that keeps the snapshot at each fold's step, with no ranking, calibration or threshold yet."""
    recipe = job.recipe
    seen = {fold: _hashes_seen(job, fold) for fold in steps}
    seen_by_any = set[str]().union(*seen.values())
    trained = {case.name: case for fold in steps for case in job.training_cases(fold)}

    def member(fold: int, step: int) -> Member:
        own = {job.voxel_hash(case) for case in job.held_out_cases(fold)}
        return Member(
            fold=fold,
            file=f"fold-{fold}.safetensors",
            sha256=checksum(job.folder(fold).snapshot(step)),
            step=step,
            chosen_by_score=recipe.schedule.snapshots > 1,
            held_out=tuple(sorted((seen_by_any | own) - seen[fold])),
        )

    return Manifest(
        name=job.name,
        extraction=recipe.extraction,
        candidates=recipe.candidates,
        calibration=Calibration(),
        members=tuple(member(fold, step) for fold, step in steps.items()),
        provenance=_provenance(job, list(trained.values()), seen_by_any),
        graphs=(Graph(view=recipe.view, layers=trace_layers(build_network(recipe))),),
    )


def _hashes_seen(job: Job, fold: int) -> set[str]:
    """The exams that a fold's network has trained on, in this run or before it, and others of the same patients."""
    before = job.patients_seen_before(fold)
    cases = [*job.training_cases(fold), *(case for case in job.dataset.cases if case.patient in before)]
    seen = {job.voxel_hash(case) for case in cases}
    if job.initial:
        seen |= set(job.initial.manifest.provenance.voxel_hashes) - set(job.initial_member(fold).held_out)
    return seen


def _provenance(job: Job, trained: list[Case], voxel_hashes: set[str]) -> Provenance:
    """An exam that the initial model had trained on too is counted once."""
    before = job.initial.manifest.provenance if job.initial else _UNTRAINED
    new = [case for case in trained if not _is_counted(job, case)]
    real = [case for case in new if not case.simulated]
    newly_hashed = [
        case
        for case in job.dataset.cases
        if case.voxel_hash in voxel_hashes and not before.voxel_hashes and _is_counted(job, case)
    ]
    return Provenance(
        recipe=job.recipe.name,
        recipe_fields=msgspec.to_builtins(job.recipe),
        real_exams=before.real_exams + len(real),
        real_positive_exams=before.real_positive_exams + sum(case.positive for case in real),
        simulated_exams=before.simulated_exams + len(new) - len(real),
        inserted_lesions=before.inserted_lesions or job.recipe.insertion is not None,
        initial_model=str(job.initial.manifest.identity()) if job.initial else None,
        unhashed_exams=before.unhashed_exams - len(newly_hashed) + sum(case.voxel_hash is None for case in new),
        voxel_hashes=tuple(sorted(voxel_hashes)),
    )


def _is_counted(job: Job, case: Case) -> bool:
    if job.initial is None:
        return False
    return job.initial.exams.counts(
        job.voxel_hash(case), patient=case.patient, case=case.name, simulated=case.simulated
    )
