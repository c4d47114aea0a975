"""`cspca calibrate`: the same networks, with a likelihood and a threshold fitted to a site's biopsy results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from statistics import fmean

from msgspec.structs import replace
from sklearn.model_selection import StratifiedGroupKFold

from cspca.errors import InputError
from cspca.model.calibration import Calibration, LikelihoodKind
from cspca.model.manifest import Manifest, model_folder, read_manifest
from cspca.model.threshold import Threshold, ThresholdEvidence
from cspca_training.evaluation.biopsies import open_biopsies
from cspca_training.evaluation.bootstrap import Bootstrap
from cspca_training.evaluation.caveats import coverage_caveats
from cspca_training.evaluation.console import RATE_HEADINGS, aligned, rate_cell
from cspca_training.evaluation.evaluation import Evaluation
from cspca_training.evaluation.folders import evaluate_folders
from cspca_training.evaluation.metrics import EvaluatedCase, Metric, Metrics
from cspca_training.evaluation.operating_points import OperatingPoint, Predictor
from cspca_training.evaluation.predictions import open_predictions
from cspca_training.evaluation.wording import with_interval
from cspca_training.train.calibration import LEAST_OF_EACH_CLASS, ScoredExam, fit_calibration
from cspca_training.train.model_folder import require_unused, write_model
from cspca_training.train.threshold import fit_threshold

DEFAULT_SENSITIVITY = 0.9
FOLDS = 5


@dataclass(frozen=True, kw_only=True, repr=False)
class SiteCalibration:
    """What was fitted, and how it did on cases that it was not fitted to. `print` shows it in words.

    Attributes:
        before: The cases with the likelihoods that `cspca predict` gave them.
        after: The cases with their cross-validated likelihoods.
        operating_point: Of the threshold, cross-validated.
    """

    model: Path
    threshold: Threshold
    before: Metrics
    after: Metrics
    operating_point: OperatingPoint
    warnings: Sequence[str]

    def lines(self) -> Iterator[str]:
        counts = self.after.counts
        yield (
            f"Calibrated on {counts.cases} exams of {counts.patients} patients, {counts.positive_cases} with csPCa. "
            f"The new figures are cross-validated in {FOLDS} folds, with 95 % intervals in brackets."
        )
        yield from aligned(
            [
                ["Likelihood", "AUROC", "Mean", "Brier score (lower is better)"],
                ["as it was", *_likelihood_cells(self.before)],
                ["calibrated", *_likelihood_cells(self.after)],
            ]
        )
        yield f"A lesion is now suspicious from a score of {self.threshold.score:.3f}. Biopsy of only such exams gives:"
        yield from aligned(
            [[heading, *rate_cell(self.operating_point, rate)] for rate, heading in RATE_HEADINGS.items()]
        )
        yield from (f"warning: {warning}" for warning in self.warnings)
        yield f"To use it, run `cspca predict` with --model {self.model}"

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def __repr__(self) -> str:
        return f"SiteCalibration({self.model}, {len(self.after.cases)} cases, threshold={self.threshold.score:.3f})"


def calibrate(
    predictions: str | PathLike[str],
    truth: str | PathLike[str],
    output: str | PathLike[str],
    *,
    model: str | PathLike[str] | None = None,
    sensitivity: float = DEFAULT_SENSITIVITY,
) -> SiteCalibration:
    """Write a model folder whose likelihood is the probability of csPCa at one site.

    Args:
        predictions: The output of `cspca predict`.
        truth: A table of biopsy results.
        output: A new folder for the model.
        model: The model that made the predictions, or "starter".
        sensitivity: The share of exams with csPCa that are to have a suspicious lesion.

    Raises:
        CspcaError: There are too few cases, or the predictions are another model's.
    """
    source, out = model_folder(model), Path(output)
    if not 0 < sensitivity <= 1:
        raise InputError(f"The sensitivity is {sensitivity:g}, but it is a share from 0 to 1: write 0.9 for 90 %.")
    if Path(truth).is_dir():
        raise InputError(f"{truth} is a folder, but calibration needs a table of biopsy results: name a .csv or .xlsx.")
    require_unused(out)
    manifest, folder = read_manifest(source), open_predictions(Path(predictions))
    (evaluation,) = evaluate_folders([folder], open_biopsies(Path(truth), [folder]), subset=True)
    _check_made_by(manifest, evaluation)
    cases = [case for case in evaluation.metrics.cases if not evaluation.trained_on[case.name]]
    exams = [_scored_exam(evaluation, case) for case in cases]
    calibration = _fit_probability(exams, evaluation)

    likelihoods, suspicious = _cross_validate(cases, exams, sensitivity)
    point = OperatingPoint.of(suspicious, Predictor.TOP_SCORE, threshold=1)
    score = fit_threshold(exams, sensitivity=sensitivity).score
    threshold = Threshold(score=score, evidence=_evidence(point, sensitivity, simulated=bool(evaluation.simulated)))
    name = f"{manifest.name.partition(' calibrated as ')[0]} calibrated as {out.resolve().name}"
    weights = {member.fold: source / member.file for member in manifest.members}
    write_model(out, replace(manifest, name=name, calibration=calibration, threshold=threshold), weights)
    return SiteCalibration(
        model=out,
        threshold=threshold,
        before=Metrics(cases),
        after=Metrics(likelihoods),
        operating_point=replace(point, threshold=score),
        warnings=list(_warnings(evaluation, exams, sensitivity)),
    )


def _check_made_by(manifest: Manifest, evaluation: Evaluation) -> None:
    folder, identity = evaluation.predictions.path, manifest.identity()
    for name in evaluation.names:
        if name not in evaluation.results:
            raise InputError(f"{folder} has no result.json for {name}: name the output folder of `cspca predict`.")
        maker = evaluation.results[name].model
        if maker.digest != identity.digest:
            raise InputError(
                f"{folder / name} was predicted by {maker.name} ({maker.digest}), not by {identity.name} "
                f"({identity.digest}): name its folder with --model, or run `cspca predict` again."
            )
        if set(maker.folds) != set(identity.folds):
            raise InputError(f"{folder / name} was predicted by only some folds: run `cspca predict` without --fold.")


def _scored_exam(evaluation: Evaluation, case: EvaluatedCase) -> ScoredExam:
    """A case as the model saw it, so that the calibration is fitted to the values that it will later be given."""
    result = evaluation.results[case.name]
    return ScoredExam(
        top_score=result.top_score, positive=case.positive, psa_density=result.psa_density, age=result.age
    )


def _fit_probability(exams: Sequence[ScoredExam], evaluation: Evaluation) -> Calibration:
    positives = sum(exam.positive for exam in exams)
    if min(positives, len(exams) - positives) < LEAST_OF_EACH_CLASS:
        seen = len(evaluation.training_cases)
        left_out = f" The model was trained on the patients of {seen} more, which do not count." if seen else ""
        raise InputError(
            f"{evaluation.truth.path} gives {positives} scored exams with csPCa and {len(exams) - positives} "
            f"without, and calibration needs {LEAST_OF_EACH_CLASS} of each: collect more.{left_out}"
        )
    calibration = fit_calibration(exams)
    if calibration.kind is not LikelihoodKind.PROBABILITY:
        raise InputError(
            f"In {evaluation.truth.path}, higher scores do not mean more csPCa, so there is nothing to calibrate: "
            "check the table and its IDs with `cspca evaluate`."
        )
    return calibration


def _cross_validate(
    cases: Sequence[EvaluatedCase], exams: Sequence[ScoredExam], sensitivity: float
) -> tuple[list[EvaluatedCase], list[EvaluatedCase]]:
    """The cases as judged by fits to other patients: with their likelihoods, and with 1 or 0 for being suspicious."""
    splitter = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0)
    likelihoods, suspicious = [], []
    for fitted, held_out in splitter.split(cases, [case.positive for case in cases], [case.patient for case in cases]):
        others = [exams[index] for index in fitted]
        calibration = fit_calibration(others, least=LEAST_OF_EACH_CLASS * (FOLDS - 1) // FOLDS - 1)
        threshold = fit_threshold(others, sensitivity=sensitivity)
        for index in held_out:
            exam = exams[index]
            likelihood = calibration.likelihood(exam.top_score, exam.psa_density, exam.age)
            is_suspicious = exam.top_score > 0 and exam.top_score >= threshold.score
            likelihoods.append(replace(cases[index], likelihood=likelihood))
            suspicious.append(replace(cases[index], likelihood=float(is_suspicious)))
    return likelihoods, suspicious


def _evidence(point: OperatingPoint, sensitivity: float, *, simulated: bool) -> ThresholdEvidence:
    (detected, positives), (cleared, negatives) = point.rates["sensitivity"], point.rates["specificity"]
    return ThresholdEvidence(
        aimed_sensitivity=sensitivity,
        detected=detected,
        positives=positives,
        cleared=cleared,
        negatives=negatives,
        cases=f"cross-validated {'simulated' if simulated else 'local'} exams",
    )


def _warnings(evaluation: Evaluation, exams: Sequence[ScoredExam], sensitivity: float) -> Iterator[str]:
    if evaluation.simulated:
        yield "The exams are simulated, so this calibration does not hold for real ones."
    yield from coverage_caveats(evaluation)
    scores = [exam.top_score for exam in exams if exam.positive]
    if fmean(score > 0 for score in scores) < sensitivity:
        yield (
            f"No threshold reaches a sensitivity of {sensitivity:g}, since {scores.count(0)} of {len(scores)} exams "
            "with csPCa have no candidate. Every candidate is now suspicious."
        )
    if not any(exam.psa_density for exam in exams):
        yield "No result has a PSA density, so its weight is not this site's: run `cspca predict` with --clinical."


def _likelihood_cells(metrics: Metrics) -> list[str]:
    auroc = with_interval(metrics.auroc or 0.0, Bootstrap.of(metrics).interval(Metric.AUROC))
    mean = fmean(case.likelihood for case in metrics.cases)
    brier = fmean((case.likelihood - case.positive) ** 2 for case in metrics.cases)
    return [auroc, f"{mean:.2f}", f"{brier:.3f}"]
