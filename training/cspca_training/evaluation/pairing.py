"""Pairing a folder of predictions with the truth, by case name, so that every case is accounted for."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

from cspca.challenge.submission import PREVALENCE
from cspca.errors import InputError
from cspca.system.hardware import allowed_cores
from cspca.writers.result import Result
from cspca_training.dataset import Annotation
from cspca_training.evaluation.gland import GlandAgreement, compare_glands
from cspca_training.evaluation.metrics import EvaluatedCase, Metrics
from cspca_training.evaluation.predictions import PredictionFolder, StoredPrediction
from cspca_training.evaluation.scoring import match
from cspca_training.evaluation.truth import GroundTruth, LabelledCase
from cspca_training.evaluation.wording import some
from cspca_training.labels.drawing import same_grid
from cspca_training.labels.labelling import Unlabelled
from cspca_training.labels.masks import read_gland_mask

MOST_THREADS = 8
"""Each holds a few whole volumes."""


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """One folder of predictions against the truth.

    Attributes:
        unlabelled: For each case that the model was given and that has no usable truth, why not.
        unanswered: The labelled cases that are left out for want of a likelihood. Only a biopsy sheet has any.
    """

    predictions: PredictionFolder
    truth: GroundTruth
    metrics: Metrics
    unlabelled: Mapping[str, str]
    unanswered: Sequence[str]

    @cached_property
    def names(self) -> list[str]:
        """The cases that the metrics rest on."""
        return [case.name for case in self.metrics.cases]

    @property
    def failures(self) -> dict[str, str]:
        """The labelled cases that have no prediction, and why."""
        failures = self.predictions.failures
        return {name: failures[name] for name in (*self.names, *self.unanswered) if name in failures}

    @property
    def undetermined(self) -> list[str]:
        """The labelled cases for which the model gave no likelihood."""
        stored = self.predictions.cases
        return [name for name in (*self.names, *self.unanswered) if name in stored and not stored[name].is_determined]

    @property
    def not_predicted(self) -> list[str]:
        """The labelled cases that are no part of this test."""
        return sorted(self.truth.cases.keys() - {*self.unlabelled, *self.unanswered, *self.names})

    @cached_property
    def results(self) -> dict[str, Result]:
        """The results that the metrics rest on. The folder may hold others."""
        return {name: self.predictions.results[name] for name in self.names if name in self.predictions.results}

    @property
    def models(self) -> list[str]:
        return sorted({str(result.model) for result in self.results.values()})

    @property
    def simulated(self) -> list[str]:
        return [name for name in self.names if self.truth.cases[name].simulated]

    @cached_property
    def trained_on(self) -> dict[str, bool | None]:
        """For each case, whether the model had trained on it or on another of these exams of its patient."""
        exams = {case.name: self.predictions.trained_on(case.name, case.patient) for case in self.metrics.cases}
        patients = {case.patient for case in self.metrics.cases if exams[case.name]}
        return {case.name: case.patient in patients or exams[case.name] for case in self.metrics.cases}


def evaluate_folders(folders: Sequence[PredictionFolder], truth: GroundTruth, *, subset: bool) -> list[Evaluation]:
    """Score each folder on the cases that all were given. Unless `subset`, a gap with no cause is refused."""
    given = set.intersection(*(folder.given for folder in folders))
    if not given & truth.cases.keys():
        raise InputError(
            f"No case is in both {' and '.join(str(folder.path) for folder in folders)} "
            f"({some(folders[0].given)}) and {truth.path} ({some(truth.cases)}): give them the same names."
        )
    if not subset:
        _refuse_gaps(folders, truth)
    unanswered = set()
    if truth.is_sheet:
        unanswered = {name for name in given & truth.cases.keys() if not all(_answers(each, name) for each in folders)}
    if given & truth.cases.keys() <= unanswered:
        raise InputError(f"{folders[0].path} has no likelihood for {some(unanswered)}: its summary.csv says why.")
    return [_evaluate_folder(folder, truth, sorted(given - unanswered), sorted(unanswered)) for folder in folders]


def _answers(folder: PredictionFolder, name: str) -> bool:
    return name in folder.cases and folder.cases[name].is_determined


def _refuse_gaps(folders: Sequence[PredictionFolder], truth: GroundTruth) -> None:
    predicted = {name for folder in folders for name in folder.given if name in truth.cases}
    for folder in folders:
        expected = predicted if folder.has_summary or truth.is_archive else set(truth.cases)
        missing = expected - folder.given
        if missing:
            raise InputError(
                f"{folder.path} has no prediction for {len(missing)} of {len(expected)} cases ({some(missing)}): "
                "predict them, or pass --subset if they are no part of this test."
            )


def _evaluate_folder(
    folder: PredictionFolder, truth: GroundTruth, names: Sequence[str], unanswered: Sequence[str]
) -> Evaluation:
    """Score the cases on a few threads, since the time goes into decompressing volumes."""

    def case_or_reason(name: str) -> EvaluatedCase | str:
        if name not in truth.cases:
            return truth.unlabelled.get(name, "The labels have no case of this name.")
        try:
            return _evaluate_case(name, folder.cases.get(name), truth.cases[name])
        except Unlabelled as reason:
            return str(reason)

    pool = ThreadPoolExecutor(min(allowed_cores(), MOST_THREADS))
    try:
        outcomes = dict(zip(names, pool.map(case_or_reason, names), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
    unlabelled = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    cases = [outcome for outcome in outcomes.values() if isinstance(outcome, EvaluatedCase)]
    if not cases:
        raise InputError(f"{truth.path} has a usable lesion mask for none of {some(unlabelled)}: label them.")
    return Evaluation(
        predictions=folder, truth=truth, metrics=Metrics(cases), unlabelled=unlabelled, unanswered=unanswered
    )


def _evaluate_case(name: str, stored: StoredPrediction | None, labels: LabelledCase) -> EvaluatedCase:
    evaluated = partial(EvaluatedCase, name=name, patient=labels.patient)
    if stored and stored.likelihood is not None and labels.lesions is None:
        return evaluated(annotation=labels.annotation, likelihood=stored.likelihood)
    found = stored.read_map() if stored else None
    annotation, matches = labels.annotation, None
    if labels.lesions:
        lesions = labels.lesions(found.known_geometry if found else None)
        if annotation is Annotation.MASK and not lesions.region.voxels:
            annotation = Annotation.NEGATIVE
        if found:
            matches = match(found.detections, found.place(lesions), annotation)
        else:
            matches = match([], lesions.region, annotation)
    if stored is None or found is None:  # as wrong as a prediction can be, so that failing on hard cases never pays
        return evaluated(annotation=annotation, likelihood=float(annotation is Annotation.NEGATIVE), matches=matches)
    likelihood = stored.likelihood
    if likelihood is None:
        likelihood = found.top_score if stored.is_determined else PREVALENCE
    return evaluated(annotation=annotation, likelihood=likelihood, matches=matches, gland=_gland(stored, labels))


def _gland(stored: StoredPrediction, labels: LabelledCase) -> GlandAgreement | None:
    if stored.gland_mask is None or labels.gland is None:
        return None
    found = read_gland_mask(stored.gland_mask)
    true = labels.gland(found.geometry)
    region = true.region if same_grid(true.geometry, found.geometry) else true.resampled(found.geometry)
    return compare_glands(found.region, region, found.geometry)
