"""What a reader has to know before quoting an evaluation's figures, as sentences."""

from collections.abc import Iterator

from cspca.model.manifest import patient_hash
from cspca_training.evaluation.folders import Evaluation, some

FEW_CASES = 10


def coverage_caveats(evaluation: Evaluation) -> Iterator[str]:
    """The cases that were not scored in the ordinary way."""
    if failures := evaluation.failures:
        yield f"Cases with no prediction were scored as wrong ({len(failures)}): {some(failures)}."
    if undetermined := [name for name, output in evaluation.scored_outputs.items() if not output.is_determined]:
        yield f"Cases with no gland in view keep their likelihood of 0.5 ({len(undetermined)}): {some(undetermined)}."
    if unlabelled := evaluation.unlabelled:
        yield f"Cases with no label were not scored ({len(unlabelled)}): {some(unlabelled)}."
    if left_out := evaluation.left_out:
        yield f"Labelled cases that were not predicted are not in these figures ({len(left_out)}): {some(left_out)}."


def validity_caveats(evaluation: Evaluation) -> Iterator[str]:
    """Why the figures may not hold for new, real patients."""
    cases = evaluation.scores.cases
    if simulated := sum(map(evaluation.is_simulated, cases)):
        yield f"{simulated} of {len(cases)} cases are simulated, so these figures say little about real exams."
    yield from _training_caveats(evaluation)
    if len(evaluation.models) > 1:
        yield f"The predictions come from {len(evaluation.models)} different models."
    positives = sum(case.positive for case in cases)
    if 0 < min(positives, len(cases) - positives) < FEW_CASES:
        yield f"With {positives} positive and {len(cases) - positives} negative cases, the intervals are too narrow."


def comparison_caveats(first: Evaluation, second: Evaluation) -> Iterator[str]:
    """Why a difference may not be the models' own. RUN/oof takes PSA from the data set, and `predict` from a table."""
    ours, theirs = first.scored_outputs, second.scored_outputs
    both = ours.keys() & theirs.keys()
    if uneven := [name for name in both if ours[name].used_density != theirs[name].used_density]:
        yield (
            f"Only one model used PSA density in {len(uneven)} cases ({some(uneven)}), which moves AUROC: to compare "
            "the scans alone or both with PSA, give or leave out `cspca predict --clinical`."
        )


def _training_caveats(evaluation: Evaluation) -> Iterator[str]:
    cases, manifest = evaluation.scores.cases, evaluation.outputs.manifest
    ours = {name for name, output in evaluation.scored_outputs.items() if output.model}
    if seen := [case.name for case in cases if evaluation.trained_on(case)]:
        yield (
            f"The model was trained on the patients of {len(seen)} of {len(cases)} cases ({some(seen)}), so these "
            "figures do not measure it: score other patients, or out-of-fold predictions."
        )
    if unknown := [case.name for case in cases if case.name in ours and evaluation.trained_on(case) is None]:
        yield f"It is unknown whether the model was trained on these cases ({len(unknown)}): {some(unknown)}."
    members = manifest.members if manifest else ()
    chosen_on = {patient for member in members if member.chosen_by_score for patient in member.held_out}
    if not seen and chosen_on & {patient_hash(name) for case in cases for name in (case.patient, case.name)}:
        yield "The checkpoints were chosen by their score on these patients, which flatters the figures."
