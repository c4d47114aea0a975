"""What a reader has to know before quoting an evaluation's figures, as sentences."""

from collections.abc import Collection, Iterator

from cspca.challenge.submission import PREVALENCE
from cspca.writers.report.wording import counted
from cspca_training.dataset import Annotation
from cspca_training.evaluation.bootstrap import FEWEST_CASES
from cspca_training.evaluation.evaluation import Evaluation
from cspca_training.evaluation.wording import MOST_NAMES, some


def coverage_caveats(evaluation: Evaluation) -> Iterator[str]:
    """The cases and rows that were not scored in the ordinary way."""
    truth, withheld = evaluation.truth, evaluation.withheld
    if withheld:
        share = f"{len(withheld)} of {len(withheld) + len(evaluation.names)} cases"
        yield f"A model was trained on the patients of {share} ({some(withheld)}), so they are left out."
    if truth.is_sheet:
        missed = [name for name in evaluation.unanswered if truth.cases[name].annotation is Annotation.POSITIVE]
        yield from _listed(
            f"Left out because the model gave no likelihood, {len(missed)} of them with csPCa", evaluation.unanswered
        )
    else:
        yield from _listed("Scored as wrong because the prediction is missing", evaluation.failures)
        as_challenge = f"Not scored by the model, and given the prevalence of {PREVALENCE:.2f} as on Grand Challenge"
        yield from _listed(as_challenge, evaluation.undetermined)
    missing = "biopsy result" if truth.is_sheet else "label"
    for sentence in _listed(f"Left out because the {missing} is missing", evaluation.unlabelled):
        first = min(evaluation.unlabelled)
        yield f"{sentence} For {first}: {evaluation.unlabelled[first]}"
    yield from _listed("Labelled, but left out because the model was not run on them", evaluation.not_predicted)
    if truth.unmatched_rows:
        lines = ", ".join(map(str, list(truth.unmatched_rows)[:MOST_NAMES]))
        more = ", ..." if len(truth.unmatched_rows) > MOST_NAMES else ""
        yield f"No exam was found for {counted(len(truth.unmatched_rows), 'row')} of the table: line {lines}{more}."
    yield from truth.warnings
    flagged = [name for name, result in evaluation.results.items() if result.flags and result.is_determined]
    yield from _listed("Counted, though their results carry a flag", flagged)


def validity_caveats(evaluation: Evaluation) -> Iterator[str]:
    """Why the figures may not hold for new, real patients."""
    counts = evaluation.metrics.counts
    if evaluation.simulated:
        share = f"{len(evaluation.simulated)} of {counts.cases} cases"
        yield f"{share} are simulated, so these figures say little about real exams."
    yield from _training_caveats(evaluation)
    proposed = sum(evaluation.truth.cases[name].proposed for name in evaluation.names)
    if proposed:
        yield f"A model proposed {proposed} of the scribbles, which flatters that model and those trained from it."
    if len(evaluation.models) > 1:
        yield f"The predictions come from {len(evaluation.models)} different models."
    negatives = counts.cases - counts.positive_cases
    if min(counts.positive_cases, negatives) < FEWEST_CASES:
        yield (
            f"With {counts.positive_cases} positive and {negatives} negative cases, the figures are very uncertain. "
            f"An interval is given only where it rests on {FEWEST_CASES} cases or more."
        )


def comparison_caveats(first: Evaluation, second: Evaluation) -> Iterator[str]:
    """Why a difference may not be the models' own. RUN/oof takes PSA from the data set, and `predict` from a table."""
    with_density = [
        {name for name, result in each.results.items() if result.psa_density is not None} for each in (first, second)
    ]
    uneven = with_density[0] ^ with_density[1]
    if uneven:
        yield (
            f"Only one model had PSA density in {counted(len(uneven), 'case')} ({some(uneven)}), which moves AUROC. "
            "For a fair comparison, run `cspca predict` with --clinical for both models or for neither."
        )


def _listed(treatment: str, names: Collection[str]) -> Iterator[str]:
    if names:
        yield f"{treatment}: {counted(len(names), 'case')} ({some(names)})."


def _training_caveats(evaluation: Evaluation) -> Iterator[str]:
    seen = evaluation.training_cases
    if seen and not evaluation.withheld:
        yield (
            f"The model was trained on the patients of {len(seen)} of {len(seen)} cases ({some(seen)}), so these "
            "figures do not measure it: score other patients, or out-of-fold predictions."
        )
    unknown = [name for name in evaluation.results if evaluation.trained_on[name] is None]
    yield from _listed("It is unknown whether the model was trained on these exams", unknown)
    if any(evaluation.predictions.chose_on(case.name, case.patient) for case in evaluation.metrics.cases):
        yield "The checkpoints were chosen by their score on these cases, which flatters the figures."
