"""Many cases to one data set, in parallel and resumably."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from cspca.errors import CspcaError, InputError
from cspca.imaging.working import FINE_SPACING, SPACING
from cspca.system.hardware import allowed_cores
from cspca.system.progress import progress
from cspca.system.workers import Failure, Workers
from cspca_training.dataset import Dataset
from cspca_training.labels.legend import ANY_OTHER, Legend
from cspca_training.labels.masks import SMALLEST_ZONE_ML
from cspca_training.labels.scribble_files import labels_in
from cspca_training.preparation.case import Draft, finish_case, prepare_case
from cspca_training.preparation.exclusions import Exclusion, Reason
from cspca_training.preparation.folds import Split, assign_folds
from cspca_training.preparation.inputs import CaseInput, find_inputs
from cspca_training.preparation.model_labels import ModelLabeller
from cspca_training.preparation.record import CaseRecord, Settings, finished_record
from cspca_training.preparation.staging import Staging
from cspca_training.preparation.summary import DatasetSummary, exclusion_lines

MOST_WORKERS = 16
"""By default, so that memory stays modest on a host with many cores."""

AnyPath = str | PathLike[str]

log = logging.getLogger(__name__)


def prepare(
    source: AnyPath,
    output: AnyPath,
    *,
    labels: AnyPath | Iterable[AnyPath] | None = None,
    scribbles: AnyPath | None = None,
    meanings: Iterable[str] = (),
    series: AnyPath | None = None,
    splits: AnyPath | None = None,
    pseudo_labels: AnyPath | None = None,
    allow_doubts: bool = False,
    fine: bool = True,
    workers: int | None = None,
    tracebacks: bool = False,
) -> DatasetSummary:
    """Turn labelled exams into a data set, keeping the cases that it already holds from the same inputs.

    It starts processes, so a script must call it under `if __name__ == "__main__":`.

    Args:
        source: A folder of exams, a PI-CAI or Prostate158 download, an nnU-Net task, or a manifest.
        output: The data set's folder.
        labels: One or more of a reviewed folder of results, a `picai_labels` checkout, a folder of masks, a table.
        scribbles: A folder of scribble files, named by case.
        meanings: What labels mean, as in `["1=lesion", "2=gland"]`.
        series: A table that chooses DICOM series.
        splits: A JSON file of folds.
        pseudo_labels: A model, or "starter", that scribbles the exams known only to be positive.
        allow_doubts: Keep exams whose scans do not look like what they are given as.
        fine: Store the scans at `FINE_SPACING` too.
        workers: How many cases to read at a time.
        tracebacks: Log the traceback of each unexpected error.

    Raises:
        CspcaError: No data set can be made. One that was there is as it was.
    """
    legend = Legend.parse([meanings] if isinstance(meanings, str) else meanings)
    split = Split.read(Path(splits)) if splits else None
    workers = workers or min(allowed_cores(), MOST_WORKERS)
    found = find_inputs(
        Path(source),
        labels=[Path(labels)] if isinstance(labels, str | PathLike) else list(map(Path, labels or ())),
        scribbles=Path(scribbles) if scribbles else None,
        series=Path(series) if series else None,
        workers=workers,
    )
    if split:
        found = split.admitted(found)
    inputs = [case for case in found if isinstance(case, CaseInput)]
    _check_all_used(legend, inputs)
    labeller = ModelLabeller(pseudo_labels)
    settings = Settings(
        legend=legend,
        mask_legend=legend.names_only() if any(case.labels.scribbles for case in inputs) else legend,
        spacings=(SPACING, FINE_SPACING) if fine else (SPACING,),
        allow_doubts=allow_doubts,
        labeller=labeller.digest,
    )
    staging = Staging.claim(Path(output), {case.name for case in found})

    kept = _finished(inputs, settings, staging.dataset)
    staged = _finished([case for case in inputs if case.name not in kept], settings, staging.folder)
    pending = [case for case in inputs if case.name not in kept and case.name not in staged]
    log.info("Preparing %d cases; %d more are up to date.", len(pending), len(inputs) - len(pending))
    outcomes: list[CaseRecord | Exclusion] = [*kept.values(), *staged.values()]
    outcomes += [case for case in found if isinstance(case, Exclusion)]
    if pending:
        with Workers(min(workers, len(pending)), tracebacks=tracebacks) as pool:
            outcomes += _prepare_cases(pending, settings, staging, pool, labeller)

    summary = _commit(_without_suspect_masks(outcomes), split, staging, kept=set(kept))
    summary.write(Dataset.open(output))
    labeller.warn_of_leaks(summary.cases)
    return summary


def _check_all_used(legend: Legend, inputs: Sequence[CaseInput]) -> None:
    """Refuse an entry of the legend that no file has a label for. It reads no more files than it must."""
    unused = legend.meanings.keys() - {ANY_OTHER}
    scribbles = [path for case in inputs for path in case.labels.scribbles]
    masks = [path for case in inputs for path in case.labels.masks]
    seen: set[str] = set()
    for path in scribbles + masks:
        if not unused:
            return
        with suppress(InputError):  # it will fail its own case
            labels = labels_in(path)
            applied = legend.names_only() if scribbles and path not in scribbles else legend
            unused -= {applied.key_for(label) for label in labels}
            seen |= labels
    if unused:
        raise InputError(
            f"--map names {min(unused)!r}, but no scribble file or mask has that label: correct or remove it. "
            f"Their labels include: {', '.join(sorted(seen)[:8]) or 'none'}."
        )


def _finished(inputs: Sequence[CaseInput], settings: Settings, folder: Path) -> dict[str, CaseRecord]:
    """The records in a folder that are up to date, by case, each with its patient as it is now known."""
    records = {}
    for case in inputs:
        record = finished_record(case, settings, folder)
        if record:
            records[case.name] = replace(record, case=replace(record.case, patient=case.labels.patient))
    return records


def _prepare_cases(
    inputs: Sequence[CaseInput], settings: Settings, staging: Staging, pool: Workers, labeller: ModelLabeller
) -> Iterator[CaseRecord | Exclusion]:
    """Workers read and write the cases, and this process runs the models."""
    work = partial(prepare_case, settings=settings, dataset=staging.folder)
    with progress(len(inputs), "Preparing") as advance:
        for outcome in pool.map(work, inputs):
            name, result = outcome.job.name, outcome.value
            if isinstance(result, Draft):
                result = pool.run_here(lambda draft: finish_case(labeller.labelled(draft), settings), result)
            if isinstance(result, Failure):
                if result.is_disk_fault:
                    raise CspcaError(f"{staging.dataset} cannot take more files: make room, and run this again.")
                result = Exclusion(name, Reason.FAILED, result.reason)
            advance(f"{name}: {result.case.annotation if isinstance(result, CaseRecord) else result.detail}")
            yield result


def _without_suspect_masks(outcomes: list[CaseRecord | Exclusion]) -> list[CaseRecord | Exclusion]:
    """Once one mask is seen to hold anatomy, fail the large ones too: a zone alone passes for a lesion."""
    example = next((case for case in outcomes if isinstance(case, Exclusion) and case.marks_anatomy), None)
    if example is None:
        return outcomes
    detail = f"Its mask may be anatomy too, as that of {example.name} is: mend that case first."
    return [
        Exclusion(each.case.name, Reason.FAILED, detail)
        if isinstance(each, CaseRecord)
        and sum(each.measures.lesion_sizes) * each.case.grid.voxel_ml >= SMALLEST_ZONE_ML
        else each
        for each in outcomes
    ]


def _commit(
    outcomes: list[CaseRecord | Exclusion], split: Split | None, staging: Staging, *, kept: set[str]
) -> DatasetSummary:
    records = sorted((each for each in outcomes if isinstance(each, CaseRecord)), key=lambda record: record.case.name)
    exclusions = sorted((each for each in outcomes if isinstance(each, Exclusion)), key=lambda case: case.name)
    try:
        cases = assign_folds([record.case for record in records], split)
        staging.commit(cases, staged={case.name for case in cases} - kept)
    except InputError:
        log.warning("\n".join(exclusion_lines(exclusions)))
        if staging.earlier:
            staging.discard()
        raise
    return DatasetSummary([replace(record, case=case) for record, case in zip(records, cases, strict=True)], exclusions)
