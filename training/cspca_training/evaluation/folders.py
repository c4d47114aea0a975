"""Pairing a folder of predictions with the truth by case name, and scoring each pair."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from cspca.challenge.submission import PREVALENCE
from cspca.errors import InputError
from cspca.system.hardware import allowed_cores
from cspca_training.dataset import Annotation
from cspca_training.evaluation.evaluation import Evaluation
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
    names = sorted(given - unanswered)
    return _without_training_cases([_evaluate_folder(folder, truth, names, sorted(unanswered)) for folder in folders])


def _without_training_cases(evaluations: list[Evaluation]) -> list[Evaluation]:
    """Leave out the cases that any of the models was trained on. If that is all of them, the caveats must say so."""
    seen = {name for evaluation in evaluations for name in evaluation.training_cases}
    if len(seen) == len(evaluations[0].names):
        return evaluations
    return [
        replace(
            each, metrics=Metrics([case for case in each.metrics.cases if case.name not in seen]), withheld=sorted(seen)
        )
        for each in evaluations
    ]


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
