"""Cross-validation folds. All of a patient's cases share one."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Self

import msgspec

from cspca.errors import InputError
from cspca_training.dataset import Case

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
            folds = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=list[_Fold])
        except (OSError, ValueError) as cause:
            raise InputError(
                f"{path} cannot be read as splits ({cause}): give a JSON list of folds, each with `train` and `val`."
            ) from cause
        if len(folds) < 2:
            raise InputError(f"{path} has fewer than two folds: add more, or leave out --splits.")
        names = frozenset(name for fold in folds for name in (*fold.train, *fold.val))
        return cls(path, tuple(frozenset(fold.val) for fold in folds), names)


def assign_folds(cases: Sequence[Case], split: Split | None = None) -> list[Case]:
    """The cases with their folds: the split's if it fills two or more, and otherwise stratified ones."""
    patients = _in_dealing_order(cases)
    if len(patients) < 2:
        raise InputError(
            f"Cross-validation needs two patients, but the usable cases come from {len(patients)}: "
            "label more, or mend any that were left out."
        )
    given = _given_folds(cases, split) if split else {}
    turns = cycle(sorted(set(given.values())) or range(FOLDS))
    folds = given | {patient: next(turns) for patient in patients if patient not in given}
    return [msgspec.structs.replace(case, fold=folds[case.patient]) for case in cases]


def _in_dealing_order(cases: Sequence[Case]) -> list[str]:
    """Positive patients first, so that dealing in turn spreads them, and otherwise in a fixed, arbitrary order."""
    positive = {case.patient for case in cases if case.positive}
    patients = {case.patient for case in cases}
    return sorted(patients, key=lambda patient: (patient not in positive, hashlib.sha256(patient.encode()).digest()))


def _given_folds(cases: Sequence[Case], split: Split) -> dict[str, int]:
    """For each patient, the first fold that validates on one of their cases. Empty unless that fills two folds."""
    folds: dict[str, int] = {}
    for fold, names in enumerate(split.validation):
        for case in cases:
            if case.name in names and folds.setdefault(case.patient, fold) != fold:
                log.info("%s moves to fold %d, which holds the same patient.", case.name, folds[case.patient])
    if absent := split.names - {case.name for case in cases}:
        log.info("%s names %d cases that are not in the data set.", split.path, len(absent))
    if len(set(folds.values())) < 2:
        log.info("%s fills fewer than two folds, so the folds are stratified instead.", split.path)
        return {}
    return folds
