"""What is to be trained: the data, the recipe and the initial model, and which cases each fold learns from."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import torch

from cspca.imaging.scans import Scan
from cspca.imaging.working import SPACING
from cspca.model.manifest import Member
from cspca.system.hardware import Device, select_device
from cspca_training.dataset import Annotation, Case, Dataset
from cspca_training.recipe import Recipe
from cspca_training.train.initial_model import InitialModel
from cspca_training.train.recipe_choice import choose_recipe, for_dataset
from cspca_training.train.run import FoldFolder, RunRecord

LEAST_HELD_BACK = 30
"""Fewer exams than this say too little about the ensemble to be worth keeping from training."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Job:
    """One call of `train`. `dataset` is at the recipe's spacing, and `name` is the model's."""

    dataset: Dataset
    run: Path
    recipe: Recipe
    initial: InitialModel | None
    name: str
    device: torch.device

    @classmethod
    def of(
        cls,
        dataset: str | PathLike[str],
        run: str | PathLike[str],
        recipe: str | PathLike[str] | Recipe | None = None,
        *,
        overrides: Mapping[str, object] | None = None,
        init: str | PathLike[str] | None = None,
        name: str | None = None,
        device: Device | str = Device.AUTO,
    ) -> Self:
        """The job that `train` makes of the same arguments. It writes nothing."""
        data = Dataset.open(dataset)
        initial = None if init is None else InitialModel.open(init)
        chosen = for_dataset(choose_recipe(recipe, overrides, initial=initial, run=Path(run)), data, initial)
        return cls(
            dataset=data.at(chosen.view.spacing),
            run=Path(run),
            recipe=chosen,
            initial=initial,
            name=name or Path(run).resolve().name,
            device=select_device(device),
        )

    @property
    def record(self) -> RunRecord:
        initial_model = self.initial.manifest.identity().digest if self.initial else None
        return RunRecord(recipe=self.recipe, data=self.dataset.digest, initial_model=initial_model)

    def folder(self, fold: int) -> FoldFolder:
        return FoldFolder(self.run, fold)

    def held_out_cases(self, fold: int) -> list[Case]:
        return [case for case in self.dataset.cases if case.fold == fold]

    def training_cases(self, fold: int) -> list[Case]:
        """The other folds' cases, less those that are held back, and those known only to be positive."""
        held_back = {case.name for case in self.held_back_cases}
        return [
            case
            for case in self.dataset.cases
            if case.fold != fold and case.annotation is not Annotation.POSITIVE and case.name not in held_back
        ]

    @cached_property
    def held_back_cases(self) -> list[Case]:
        """The real exams that no fold trains on. They show how the ensemble's scores differ from a member's."""
        real = [case for case in self.dataset.cases if not case.simulated]
        patients = sorted({case.patient for case in real})
        count = round(self.recipe.held_back_share * len(patients)) if self.recipe.calibrate else 0
        chosen = {patients[place] for place in np.linspace(0, len(patients), count, endpoint=False, dtype=int)}
        cases = [case for case in self.dataset.cases if case.patient in chosen]
        return cases if len(cases) >= LEAST_HELD_BACK else []

    def voxel_hash(self, case: Case) -> str:
        """The case's own hash. Format 1 data sets have none, so there it is of the T2 on the working grid."""
        return case.voxel_hash or self._grid_hashes[case.name]

    def initial_member(self, fold: int) -> Member:
        """The member that a fold starts from: the one that has seen the fewest of its held-out patients.

        Ties give each fold a different one.
        """
        first = fold % len(self._initial_members)
        members = self._initial_members[first:] + self._initial_members[:first]
        patients = {case.patient for case in self.held_out_cases(fold)}
        return min(members, key=lambda member: len(patients & self._patients_seen[member.fold]))

    def patients_seen_before(self, fold: int) -> set[str]:
        """The data set's patients that a fold's network had trained on before this run."""
        return self._patients_seen[self.initial_member(fold).fold] if self.initial else set()

    @cached_property
    def _initial_members(self) -> list[Member]:
        return self.initial.members_for(self.recipe) if self.initial else []

    @cached_property
    def _patients_seen(self) -> dict[int, set[str]]:
        """By the initial model's fold."""
        if self.initial is None:
            return {}
        exams = self.initial.exams
        return {
            member.fold: {
                case.patient
                for case in self.dataset.cases
                if exams.trained_on(self.voxel_hash(case), [member.fold], names=(case.patient, case.name))
            }
            for member in self._initial_members
        }

    @cached_property
    def _grid_hashes(self) -> dict[str, str]:
        return {
            case.name: hashlib.sha256(self.dataset.exam(case).channels[Scan.T2W.channel].tobytes()).hexdigest()[:32]
            for case in self.dataset.at(SPACING).cases
            if case.voxel_hash is None
        }
