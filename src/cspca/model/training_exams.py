"""Whether a model trained on an exam, so that nobody scores it on what it has learnt."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from cspca.model.manifest import MANIFEST_NAME, Manifest, Member, read_manifest


class _NamedMember(Struct, frozen=True):
    fold: int
    held_out: frozenset[str] = frozenset()


class _NamedProvenance(Struct, frozen=True):
    patients: frozenset[str] = frozenset()
    exams: dict[str, str] = {}


class _NameHashes(Struct, frozen=True):
    """The hashes of patient IDs and case names in a format 1 `model.json`.

    Anybody can confirm a guess with them, so they are read apart from the `Manifest`, and never written anywhere.
    """

    members: tuple[_NamedMember, ...]
    provenance: _NamedProvenance

    def held_out(self, fold: int) -> frozenset[str]:
        return next(member.held_out for member in self.members if member.fold == fold)


@dataclass(frozen=True, repr=False)
class TrainingExams:
    """The exams that a model trained on.

    A model knows them by `Exam.voxel_hash`. A format 1 model knows them by `names`: case names and patient IDs.
    """

    manifest: Manifest
    _name_hashes: _NameHashes | None = None

    @classmethod
    def open(cls, folder: Path) -> Self:
        """From the `model.json` of a model folder or an output folder."""
        manifest = read_manifest(folder)
        name_hashes = msgspec.json.decode((folder / MANIFEST_NAME).read_bytes(), type=_NameHashes)
        return cls(manifest, name_hashes if name_hashes.provenance.patients else None)

    def trained_on(self, voxel_hash: str | None, folds: Iterable[int], *, names: Iterable[str] = ()) -> bool | None:
        """Whether any of these folds' networks trained on the exam, or None if the model cannot tell."""
        if self._name_hashes:
            known = {_name_hash(name) for name in names} & self._name_hashes.provenance.patients
            return any(known - self._name_hashes.held_out(fold) for fold in folds)
        if voxel_hash is None:
            return None
        if all(voxel_hash in self._held_out[fold] for fold in folds):
            return False
        if voxel_hash in self._voxel_hashes:
            return True
        return None if self.manifest.provenance.unhashed_exams else False

    def chose_on(self, voxel_hash: str | None, *, names: Iterable[str] = ()) -> bool:
        """Whether a member's step was chosen by its score on the exam, which flatters the figures for it."""
        keys = {_name_hash(name) for name in names} if self._name_hashes else {voxel_hash}
        return any(keys & self._held_out_of(member) for member in self.manifest.members if member.chosen_by_score)

    def counts(self, voxel_hash: str, *, patient: str, case: str, simulated: bool) -> bool:
        """Whether this very exam is among those that the model's provenance counts."""
        if self._name_hashes:
            return _name_hash(f"{patient}/{case}/{simulated}") in self._name_hashes.provenance.exams
        return voxel_hash in self._voxel_hashes

    def _held_out_of(self, member: Member) -> frozenset[str]:
        return self._name_hashes.held_out(member.fold) if self._name_hashes else self._held_out[member.fold]

    @cached_property
    def _voxel_hashes(self) -> frozenset[str]:
        return frozenset(self.manifest.provenance.voxel_hashes)

    @cached_property
    def _held_out(self) -> dict[int, frozenset[str]]:
        return {member.fold: frozenset(member.held_out) for member in self.manifest.members}


def _name_hash(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]
