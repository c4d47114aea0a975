"""Fitting what turns findings into a result: the ranking of candidates, the likelihood and the threshold."""

from collections.abc import Sequence

from msgspec.structs import replace

from cspca.model.calibration import Calibration
from cspca.model.manifest import Manifest
from cspca.model.ranking import Ranking
from cspca_training.train.calibration import EnsembleTrend, ScoredExam, fit_calibration, fit_trend
from cspca_training.train.finishing.validation import CaseFindings, detector_of, find_in
from cspca_training.train.job import LEAST_HELD_BACK, Job
from cspca_training.train.ranking import are_enough, fit_ranking, label_candidates
from cspca_training.train.threshold import fit_threshold


def with_scoring(job: Job, manifest: Manifest, unseen: Sequence[CaseFindings], *, for_ensemble: bool) -> Manifest:
    """The model with a ranking, calibration and threshold that are fitted to the findings in unseen cases.

    Simulated cases never calibrate a probability. They set the ranking and threshold only if no real case is positive.
    """
    determined = [one for one in unseen if one.findings.is_determined]
    real = [one for one in determined if not one.case.simulated]
    is_real = len(real) == len(determined) or any(one.case.positive for one in real)
    evidence = real if is_real else determined

    ranked = replace(manifest, ranking=_ranking(job, evidence) if job.recipe.rerank else None)
    exams = [_scored_exam(one, ranked) for one in evidence]
    calibration = Calibration()
    if job.recipe.calibrate:
        trend = _ensemble_trend(job, ranked) if for_ensemble else None
        calibration = fit_calibration(exams if is_real else [], trend=trend)
    cases = "held-out exams" if is_real else "simulated held-out exams"
    threshold = fit_threshold(exams, sensitivity=job.recipe.sensitivity, cases=cases)
    return replace(ranked, calibration=calibration, threshold=threshold)


def _ranking(job: Job, found: Sequence[CaseFindings]) -> Ranking | None:
    """Fitted where whole masks say which candidates are lesions. With too few, the initial model's stays."""
    candidates = [
        candidate
        for one in found
        if one.case.annotation.is_complete
        for candidate in label_candidates(one.findings, job.dataset.labels(one.case).lesion, patient=one.case.patient)
    ]
    if are_enough(candidates):
        return fit_ranking(candidates)
    return job.initial.manifest.ranking if job.initial else None


def _scored_exam(found: CaseFindings, manifest: Manifest) -> ScoredExam:
    prediction = found.scored(manifest)
    return ScoredExam(
        top_score=prediction.top_score,
        positive=found.case.positive,
        psa_density=prediction.psa_density,
        age=prediction.age,
    )


def _ensemble_trend(job: Job, manifest: Manifest) -> EnsembleTrend | None:
    """How the ensemble's top score goes with a member's, on the exams that no member trained on."""
    folds = [member.fold for member in manifest.members]
    seen = set[str]().union(*map(job.patients_seen_before, folds))
    cases = [case for case in job.held_back_cases if case.patient not in seen]
    if len(folds) < 2 or len(cases) < LEAST_HELD_BACK:
        return None

    def top_scores(members: Sequence[int]) -> list[float]:
        return [one.scored(manifest).top_score for one in find_in(job, detector_of(job, manifest, members), cases)]

    by_case = list(zip(*(top_scores([fold]) for fold in folds), strict=True))
    return fit_trend(by_case, top_scores(folds))
