"""Writing RUN/model and RUN/oof from the folds that are fitted."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cspca.model.manifest import MANIFEST_NAME, Manifest, read_manifest
from cspca.prediction import Prediction
from cspca.system.storage import write_json
from cspca.writers.folder import write_predictions
from cspca_training.train.curves import draw_curves, write_curves
from cspca_training.train.finishing.comparison import COMPARISON_NAME, write_comparison
from cspca_training.train.finishing.description import describe_model
from cspca_training.train.finishing.overlays import draw_overlays
from cspca_training.train.finishing.scoring import with_scoring
from cspca_training.train.finishing.validation import CaseFindings, choose_snapshot, detector_of, find_in
from cspca_training.train.job import Job
from cspca_training.train.model_folder import write_model
from cspca_training.train.run import run_lock

log = logging.getLogger(__name__)


def finish(job: Job, folds: Sequence[int]) -> None:
    """Choose these folds' snapshots, and then write the model of every fold that has one chosen, by any job."""
    for folder in map(job.folder, folds):
        if not folder.choice.exists():
            choice = choose_snapshot(job, folder.fold)
            rounds = folder.read_fit().rounds
            write_curves(folder, rounds)
            draw_curves(folder, rounds)
            write_json(folder.choice, choice)
    with run_lock(job.run):
        folders = [job.folder(fold) for fold in job.dataset.folds]
        steps = {folder.fold: folder.read_choice().step for folder in folders if folder.choice.exists()}
        manifest = describe_model(job, steps)
        if not _is_written(job.run / "model", manifest):
            _write(job, manifest)
        _report(job, read_manifest(job.run / "model"))


def _is_written(model: Path, manifest: Manifest) -> bool:
    if not (model / MANIFEST_NAME).exists():
        return False
    written = read_manifest(model)
    same_weights = [one.sha256 for one in written.members] == [one.sha256 for one in manifest.members]
    return same_weights and (written.name, written.graphs) == (manifest.name, manifest.graphs)


def _write(job: Job, unscored: Manifest) -> None:
    """The model comes last, since it is the sign that all is written."""
    by_fold: dict[int, list[CaseFindings]] = {}
    for fold in (member.fold for member in unscored.members):
        log.info("fold %d: predicting its held-out exams", fold)
        by_fold[fold] = list(find_in(job, detector_of(job, unscored, [fold]), job.held_out_cases(fold)))
        draw_overlays(job.dataset, job.folder(fold), by_fold[fold])
    unseen = []
    for fold, found in by_fold.items():
        seen = job.patients_seen_before(fold)
        unseen += [one for one in found if one.case.patient not in seen]

    manifest = with_scoring(job, unscored, unseen, for_ensemble=True)
    write_predictions(job.run / "oof", _out_of_fold(job, manifest, by_fold, unseen), manifest)
    if job.initial:
        write_comparison(job, job.initial, unscored, unseen)
    weights = {member.fold: job.folder(member.fold).snapshot(member.step) for member in manifest.members}
    write_model(job.run / "model", manifest, weights)


def _out_of_fold(
    job: Job, manifest: Manifest, by_fold: Mapping[int, Sequence[CaseFindings]], unseen: Sequence[CaseFindings]
) -> Iterator[tuple[str, Prediction]]:
    """Each fold's results take the other folds' ranking, calibration and threshold, so those too are out of fold."""
    for fold, found in by_fold.items():
        others = [one for one in unseen if one.case.fold != fold]
        scoring = with_scoring(job, manifest, others, for_ensemble=False)
        identity = manifest.identity([fold])
        for one in found:
            yield one.case.name, replace(one, model=identity).scored(scoring)


def _report(job: Job, manifest: Manifest) -> None:
    folds = f"{len(manifest.members)} of {len(job.dataset.folds)} folds"
    log.info("%s has %s: %s.", job.run / "model", folds, manifest.identity())
    if manifest.threshold and manifest.threshold.evidence:
        evidence = manifest.threshold.evidence
        log.info(
            "Its threshold of %.2f marks %d of %d positive and clears %d of %d negative %s, which it was set on.",
            *(manifest.threshold.score, evidence.detected, evidence.positives),
            *(evidence.cleared, evidence.negatives, evidence.cases),
        )
    if (job.run / COMPARISON_NAME).exists():
        log.info("\n%s", (job.run / COMPARISON_NAME).read_text(encoding="utf-8").rstrip())
