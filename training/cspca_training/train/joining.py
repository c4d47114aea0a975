"""`cspca ensemble`: one model folder from several, whatever their networks."""

import logging
from collections.abc import Sequence
from functools import reduce
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from cspca.errors import ModelError
from cspca.model.calibration import LikelihoodKind
from cspca.model.graph import Graph
from cspca.model.manifest import Manifest, Member, model_folder, read_manifest
from cspca.model.provenance import Provenance
from cspca.model.weights import read_weights
from cspca_training.train.model_folder import require_unused, write_model

log = logging.getLogger(__name__)


def join_models(models: Sequence[str | PathLike[str]], output: str | PathLike[str], *, name: str | None = None) -> Path:
    """Write a model that has all the members of these, numbered afresh from 0, and give its folder.

    It takes the first model's extraction, ranking, calibration and threshold. Those were not measured for the joined
    networks, so its likelihood is called a ranking score and its threshold has no evidence.
    """
    folders, target = [model_folder(model) for model in models], Path(output)
    manifests = [read_manifest(folder) for folder in folders]
    _check(folders, manifests)
    require_unused(target)
    provenance = reduce(_joined_provenance, (manifest.provenance for manifest in manifests))

    # Equal graphs stay apart: their networks may differ in outputs, and one model must not call a slice clear for all.
    graphs: list[Graph] = []
    members: list[Member] = []
    weights: dict[int, Path] = {}
    for folder, manifest in zip(folders, manifests, strict=True):
        unseen = _known_to_be_unseen(manifest.provenance, among=provenance)
        for member in manifest.members:
            read_weights(folder, member)  # so that a damaged file is named where it lies
            fold = len(members)
            weights[fold] = folder / member.file
            graph = len(graphs) + member.graph
            held_out = tuple(sorted(unseen.union(member.held_out)))
            members.append(replace(member, fold=fold, graph=graph, file=f"fold-{fold}.safetensors", held_out=held_out))
        graphs += manifest.graphs

    first = manifests[0]
    joined = replace(
        first,
        name=name or target.resolve().name,
        calibration=replace(first.calibration, kind=LikelihoodKind.RANKING_SCORE),
        threshold=replace(first.threshold, evidence=None) if first.threshold else None,
        members=tuple(members),
        provenance=provenance,
        graphs=tuple(graphs),
    )
    write_model(target, joined, weights)
    log.info("%s has %d networks: %s.", target, len(members), joined.identity())
    log.info("It scores candidates as %s does. To set its own threshold and likelihood: cspca calibrate", folders[0])
    return target


def _check(folders: Sequence[Path], manifests: Sequence[Manifest]) -> None:
    if len(folders) < 2:
        raise ModelError("An ensemble needs at least two models: name another.")
    owners: dict[str, Path] = {}
    for folder, manifest in zip(folders, manifests, strict=True):
        if manifest.spacing != manifests[0].spacing:
            raise ModelError(
                f"{folder} works on voxels of {manifest.spacing} mm, and {folders[0]} on {manifests[0].spacing} mm: "
                "join models of one spacing."
            )
        shared = [owners[member.sha256] for member in manifest.members if member.sha256 in owners]
        if shared:
            raise ModelError(f"{folder} has the same networks as {shared[0]}, which would vote twice: leave one out.")
        owners |= {member.sha256: folder for member in manifest.members}


def _known_to_be_unseen(provenance: Provenance, *, among: Provenance) -> set[str]:
    """The other models' exams that a model did not train on. One with unhashed exams may have trained on any."""
    return set() if provenance.unhashed_exams else set(among.voxel_hashes) - set(provenance.voxel_hashes)


def _joined_provenance(first: Provenance, second: Provenance) -> Provenance:
    """The counts are the least that they can be, since a model does not say which of its exams are of which kind."""
    shared = len(set(first.voxel_hashes) & set(second.voxel_hashes))
    maybe_shared = shared + max(first.unhashed_exams, second.unhashed_exams)

    def at_least(ours: int, theirs: int) -> int:
        return max(ours, theirs, ours + theirs - maybe_shared)

    return Provenance(
        recipe=first.recipe if first.recipe == second.recipe else f"{first.recipe} + {second.recipe}",
        recipe_fields=first.recipe_fields,
        real_exams=at_least(first.real_exams, second.real_exams),
        real_positive_exams=at_least(first.real_positive_exams, second.real_positive_exams),
        simulated_exams=at_least(first.simulated_exams, second.simulated_exams),
        inserted_lesions=first.inserted_lesions or second.inserted_lesions,
        initial_model=first.initial_model or second.initial_model,
        unhashed_exams=max(first.unhashed_exams, second.unhashed_exams),
        voxel_hashes=tuple(sorted({*first.voxel_hashes, *second.voxel_hashes})),
    )
