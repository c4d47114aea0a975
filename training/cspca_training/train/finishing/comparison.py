"""Did fine-tuning help? Each fold against the one network that it started from, on the same held-out exams."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cspca.detector import Detector
from cspca.model.calibration import Calibration
from cspca.model.manifest import Manifest
from cspca.system.storage import whole_file, write_json
from cspca_training.evaluation.paired import PairedComparison
from cspca_training.evaluation.plots import draw_froc
from cspca_training.train.finishing.validation import CaseFindings, find_in, measure
from cspca_training.train.initial_model import InitialModel
from cspca_training.train.job import Job

COMPARISON_NAME = "comparison.txt"
NEW_MODEL = "the new model"


def write_comparison(job: Job, initial: InitialModel, manifest: Manifest, unseen: Sequence[CaseFindings]) -> None:
    """Write RUN/comparison.txt, .json and .png, from the new networks' findings in cases that neither side has seen.

    Only the weights differ between the sides: both have the new model's view and extraction, the initial model's
    ranking, and the top lesion's score as their likelihood.
    """
    old_name = initial.manifest.name
    lines = [f"Each fold against the network of {old_name} that it started from, on held-out exams."]
    lines += _caveats(job, manifest, unseen)
    if unseen:
        scoring = replace(manifest, ranking=initial.manifest.ranking, calibration=Calibration(), threshold=None)
        new, old = measure(job, unseen, scoring), measure(job, _found_before(job, initial, unseen), scoring)
        comparison = PairedComparison.of(new, old)
        write_json(job.run / "comparison.json", comparison)
        caveat = "Simulated data" if any(one.case.simulated for one in unseen) else ""
        draw_froc({NEW_MODEL: new, old_name: old}, job.run / "comparison.png", caveat=caveat)
        lines += comparison.lines(first=NEW_MODEL, second=old_name)
    else:
        lines.append("No exam is left to compare on, so it is unknown whether the new model is better.")
    with whole_file(job.run / COMPARISON_NAME) as partial:
        partial.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _found_before(job: Job, initial: InitialModel, unseen: Sequence[CaseFindings]) -> Iterator[CaseFindings]:
    recipe = job.recipe
    graphs = tuple(replace(graph, view=recipe.view) for graph in initial.manifest.graphs)
    manifest = replace(initial.manifest, graphs=graphs, extraction=recipe.extraction, candidates=recipe.candidates)
    for fold in dict.fromkeys(one.case.fold for one in unseen):
        member = job.initial_member(fold)
        detector = Detector.of(manifest, {member.fold: initial.weights(member)}, device=job.device)
        yield from find_in(job, detector, [one.case for one in unseen if one.case.fold == fold])


def _caveats(job: Job, manifest: Manifest, unseen: Sequence[CaseFindings]) -> Iterator[str]:
    cases = [one.case for one in unseen]
    held_out = sum(len(job.held_out_cases(member.fold)) for member in manifest.members)
    if held_out > len(cases):
        left_out = f"{held_out - len(cases)} of {held_out} held-out exams"
        yield f"{left_out} are left out, since the initial model had trained on their patients."
    simulated = sum(case.simulated for case in cases)
    if simulated:
        yield f"{simulated} of {len(cases)} exams are simulated, so these figures say little about real exams."
    proposed = sum(case.proposed for case in cases)
    if proposed:
        yield f"{proposed} scribbles are accepted candidates, which favours the model that proposed them."
    if any(member.chosen_by_score for member in manifest.members):
        yield "The new networks' steps were chosen by their score on these exams, which favours them."
