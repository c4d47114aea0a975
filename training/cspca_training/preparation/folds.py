"""Cross-validation folds. All of a patient's cases share one, and so do copies of one exam."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Self

import msgspec
from scipy.cluster.hierarchy import DisjointSet

from cspca.errors import InputError
from cspca.readers.discovery.names import safe_name
from cspca_training.dataset import Case
from cspca_training.preparation.exclusions import Exclusion, Reason
from cspca_training.preparation.inputs import CaseInput

FOLDS = 5

log = logging.getLogger(__name__)


class _Fold(msgspec.Struct):
    val: list[str]
    train: list[str] = []


@dataclass(frozen=True)
class Split:
    """A user's folds, in the JSON that PI-CAI and nnU-Net use: a list of objects with `train` and `val` case names."""

    path: Path
    validation: tuple[frozenset[str], ...]
    names: frozenset[str]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            folds = msgspec.convert(json.loads(path.read_bytes()), list[_Fold])
        except (OSError, ValueError, RecursionError) as cause:
            raise InputError(
                f"{path} cannot be read as splits ({cause}): give a JSON list of folds, each with `train` and `val`."
            ) from cause
        if len(folds) < 2:
            raise InputError(f"{path} has fewer than two folds: add more, or leave out --splits.")
        names = frozenset(safe_name(name) for fold in folds for name in (*fold.train, *fold.val))
        return cls(path, tuple(frozenset(map(safe_name, fold.val)) for fold in folds), names)

    def admitted(self, found: Sequence[CaseInput | Exclusion]) -> list[CaseInput | Exclusion]:
        """The cases, with an exclusion in place of each that the split does not name."""
        names = {case.name for case in found}
        if not names & self.names:
            raise InputError(f"{self.path} names none of the cases, such as {min(names)}: give their own splits.")
        self.check_fills_two([fold for fold, cases in enumerate(self.validation) if cases & names])
        detail = f"{self.path.name} does not name it."
        return [
            case if case.name in self.names else Exclusion(case.name, Reason.NOT_IN_SPLITS, detail) for case in found
        ]

    def check_fills_two(self, folds: Collection[int]) -> None:
        if len(set(folds)) < 2:
            raise InputError(
                f"{self.path} puts the usable patients into fewer than two folds: correct it, or leave out --splits."
            )


def assign_folds(cases: Sequence[Case], split: Split | None = None) -> list[Case]:
    """The cases with their folds: the split's where it gives one, and otherwise stratified ones."""
    groups = _groups(cases)
    order = _in_dealing_order(cases, groups)
    if len(order) < 2:
        copies = "".join(f" {' and '.join(names[:2])} have the same T2 scan." for names in duplicates(cases)[:1])
        raise InputError(
            f"Cross-validation needs two patients, but the usable cases come from {len(order)}: "
            f"label more, or mend any that were left out.{copies}"
        )
    given = _given_folds(cases, groups, split) if split else {}
    turns = cycle(sorted(set(given.values())) or range(FOLDS))
    folds = given | {group: next(turns) for group in order if group not in given}
    return [msgspec.structs.replace(case, fold=folds[groups[case.name]]) for case in cases]


def duplicates(cases: Sequence[Case]) -> list[list[str]]:
    """The names of each set of cases whose T2 scans have the same voxels."""
    names = defaultdict(list)
    for case in cases:
        names[case.voxel_hash].append(case.name)
    return [copies for voxel_hash, copies in names.items() if voxel_hash and len(copies) > 1]


def _groups(cases: Sequence[Case]) -> dict[str, str]:
    """For each case, the first of the patients who must share its fold, for having one ID or one exam."""
    linked = DisjointSet(case.patient for case in cases)
    first: dict[tuple[str, str], str] = {}
    for case in cases:
        linked.merge(case.patient, first.setdefault(("patient", case.patient.casefold()), case.patient))
        if case.voxel_hash:
            linked.merge(case.patient, first.setdefault(("exam", case.voxel_hash), case.patient))
    return {case.name: min(linked.subset(case.patient)) for case in cases}


def _in_dealing_order(cases: Sequence[Case], groups: Mapping[str, str]) -> list[str]:
    """Positive groups first, so that dealing in turn spreads them, and otherwise in a fixed, arbitrary order."""
    positive = {groups[case.name] for case in cases if case.positive}
    return sorted(
        set(groups.values()), key=lambda group: (group not in positive, hashlib.sha256(group.encode()).digest())
    )


def _given_folds(cases: Sequence[Case], groups: Mapping[str, str], split: Split) -> dict[str, int]:
    """For each group, the first fold that validates on one of its cases."""
    folds: dict[str, int] = {}
    for fold, names in enumerate(split.validation):
        for name in sorted(names & groups.keys()):
            first = folds.setdefault(groups[name], fold)
            if first != fold:
                log.info("%s moves to fold %d, which holds the same patient or exam.", name, first)
    absent = split.names - {case.name for case in cases}
    if absent:
        log.info("%s names %d cases that are not in the data set.", split.path, len(absent))
    split.check_fills_two(folds.values())
    return folds
