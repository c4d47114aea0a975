"""Pairing a folder of predictions with the truth, by case name, so that every case is accounted for."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from cspca.errors import InputError
from cspca.system.hardware import allowed_cores
from cspca_training.dataset import Annotation
from cspca_training.evaluation.boxes import BOXES_SUFFIX, read_boxes
from cspca_training.evaluation.labels import LabelledCase, LabelSet
from cspca_training.evaluation.maps import placed, read_detection_map, read_drawing, same_grid
from cspca_training.evaluation.matching import dice
from cspca_training.evaluation.outputs import Output, OutputSet
from cspca_training.evaluation.scores import CaseScore, Scores
from cspca_training.evaluation.scoring import match
from cspca_training.labels.labelling import Unlabelled

MOST_THREADS = 8
"""Each holds a few whole volumes."""


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """`unlabelled` says, for each case that the model was given and that cannot be scored, why not."""

    outputs: OutputSet
    labels: LabelSet
    scores: Scores
    unlabelled: Mapping[str, str]

    @property
    def failures(self) -> dict[str, str]:
        """The cases that were scored as wrong for want of a prediction, and why they have none."""
        return {case.name: why for case in self.scores.cases if (why := self.outputs.failures.get(case.name))}

    @property
    def left_out(self) -> list[str]:
        """The labelled cases that are no part of this test."""
        return sorted(self.labels.cases.keys() - self.unlabelled.keys() - {case.name for case in self.scores.cases})

    @property
    def scored_outputs(self) -> dict[str, Output]:
        """The predictions that the figures rest on. The folder may hold others."""
        return {case.name: output for case in self.scores.cases if (output := self.outputs.cases.get(case.name))}

    @property
    def models(self) -> list[str]:
        return sorted({str(output.model) for output in self.scored_outputs.values() if output.model})

    def is_simulated(self, case: CaseScore) -> bool:
        return self.labels.cases[case.name].simulated

    def trained_on(self, case: CaseScore) -> bool | None:
        return self.outputs.trained_on(case.name, case.patient)


def choose_cases(folders: Sequence[OutputSet], labels: LabelSet, *, subset: bool) -> list[str]:
    """The cases that every model was given. Unless `subset`, a gap that nothing accounts for is refused."""
    given = set.intersection(*(outputs.given for outputs in folders))
    if not given & labels.cases.keys():
        raise InputError(
            f"No case is in both {' and '.join(str(outputs.folder) for outputs in folders)} "
            f"({some(folders[0].given)}) and {labels.folder} ({some(labels.cases)}): give them the same names."
        )
    for outputs in () if subset else folders:
        expected = {name for other in folders for name in other.given if name in labels.cases}
        if not (outputs.has_summary or labels.is_archive):
            expected = set(labels.cases)
        if missing := expected - outputs.given:
            raise InputError(
                f"{outputs.folder} has no prediction for {len(missing)} of {len(expected)} cases ({some(missing)}): "
                "predict them, or pass --subset if they are no part of this test."
            )
    return sorted(given)


def some(names: Collection[str]) -> str:
    """The first few names, for a message."""
    return ", ".join(sorted(names)[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def score_folder(outputs: OutputSet, labels: LabelSet, names: Sequence[str]) -> Evaluation:
    """Score the cases on a few threads, since the time goes into decompressing volumes."""
    pool = ThreadPoolExecutor(min(allowed_cores(), MOST_THREADS))
    try:
        outcomes = dict(zip(names, pool.map(partial(_outcome, outputs, labels), names), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
    unlabelled = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    cases = [outcome for outcome in outcomes.values() if isinstance(outcome, CaseScore)]
    if not cases:
        raise InputError(f"{labels.folder} has a usable lesion mask for none of {some(unlabelled)}: label them.")
    return Evaluation(outputs=outputs, labels=labels, scores=Scores(cases), unlabelled=unlabelled)


def _outcome(outputs: OutputSet, labels: LabelSet, name: str) -> CaseScore | str:
    if name not in labels.cases:
        return "The labels have no case of this name."
    try:
        return _score(name, outputs.cases.get(name), labels.cases[name])
    except Unlabelled as reason:
        return str(reason)


def _score(name: str, output: Output | None, truth: LabelledCase) -> CaseScore:
    lesions = truth.lesions()
    marked = Annotation.SCRIBBLES if truth.scribbled else Annotation.MASK
    annotation = marked if lesions.region.voxels else Annotation.NEGATIVE
    scored = partial(CaseScore, name=name, patient=truth.patient, annotation=annotation)
    if output is None:  # as wrong as a prediction can be, so that failing on hard cases never pays
        return scored(
            likelihood=float(annotation is Annotation.NEGATIVE), matches=match([], lesions.region, annotation)
        )
    path = output.detection_map
    found = (read_boxes if path.name.endswith(BOXES_SUFFIX) else read_detection_map)(path)
    highest = max((detection.score for detection in found.detections), default=0.0)
    return scored(
        likelihood=highest if output.likelihood is None else output.likelihood,
        matches=match(found.detections, placed(lesions, found.grid(lesions.geometry)), annotation),
        gland_dice=_gland_dice(output, truth),
    )


def _gland_dice(output: Output, truth: LabelledCase) -> float | None:
    if output.gland_mask is None or truth.gland is None:
        return None
    found, gland = read_drawing(output.gland_mask), truth.gland()
    aligned = same_grid(gland.geometry, found.geometry)
    return dice(found.region, gland.region if aligned else gland.resampled(found.geometry))
