"""Many cases to one data set, in parallel and resumably."""

import logging
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from cspca.errors import CspcaError, InputError
from cspca.imaging.geometry import Region
from cspca.imaging.working import WorkingExam
from cspca.system.hardware import allowed_cores
from cspca.system.progress import progress
from cspca.system.storage import write_json
from cspca.system.workers import Failure, WorkerPool
from cspca_training.dataset import INDEX_NAME, Dataset, Index
from cspca_training.labels.legend import Legend
from cspca_training.preparation.case import Record, finished_record, prepare_case
from cspca_training.preparation.exclusions import Exclusion, Reason
from cspca_training.preparation.folds import Split, assign_folds
from cspca_training.preparation.plots import PLOT_NAME, plot_measures
from cspca_training.preparation.sources import Entry, find_entries
from cspca_training.preparation.summary import TABLE_NAME, Summary

if TYPE_CHECKING:
    from cspca.detector import Detector

MARKER_NAME = ".cspca-dataset"
MOST_WORKERS = 16
"""By default, so that memory stays modest on a host with many cores."""

log = logging.getLogger(__name__)


def prepare(
    source: Path,
    dataset: Path,
    *,
    labels: Path | None = None,
    scribbles: Path | None = None,
    splits: Path | None = None,
    legend: Legend | None = None,
    workers: int | None = None,
) -> Summary:
    """Write a data set, keeping the cases that it already holds from the same inputs. See `cspca prepare`."""
    split = Split.read(splits) if splits else None
    entries, exclusions = _admit(find_entries(source, labels=labels, scribbles=scribbles), split)
    _claim(dataset)
    outcomes = list(_prepare_cases(entries, legend or Legend(), dataset, workers or min(allowed_cores(), MOST_WORKERS)))
    records = sorted((record for record in outcomes if isinstance(record, Record)), key=lambda record: record.case.name)
    exclusions += [exclusion for exclusion in outcomes if isinstance(exclusion, Exclusion)]
    exclusions.sort(key=lambda exclusion: exclusion.name)
    try:
        cases = assign_folds([record.case for record in records], split)
    except InputError:
        log.info("\n".join(Summary(records, exclusions).exclusion_lines()))
        raise
    summary = Summary([replace(record, case=case) for record, case in zip(records, cases, strict=True)], exclusions)
    write_json(dataset / INDEX_NAME, Index(cases=tuple(cases)))
    summary.write_table(dataset / TABLE_NAME)
    plot_measures(summary.records, dataset / PLOT_NAME)
    log.info("\n".join([*summary.lines(), f"See {dataset / TABLE_NAME} and {dataset / PLOT_NAME}."]))
    return summary


def _admit(found: Sequence[Entry | Exclusion], split: Split | None) -> tuple[list[Entry], list[Exclusion]]:
    """The cases that are worth reading, and the others."""
    if split and not any(case.name in split.names for case in found):
        raise InputError(
            f"{split.path} names none of the cases, such as {found[0].name}: give the splits made for them."
        )
    entries, exclusions = [], []
    for case in found:
        if split and case.name not in split.names:
            exclusions.append(Exclusion(case.name, Reason.NOT_IN_SPLITS, f"{split.path.name} does not name it."))
        elif isinstance(case, Exclusion):
            exclusions.append(case)
        else:
            entries.append(case)
    return entries, exclusions


def _claim(dataset: Path) -> None:
    """Make sure that nothing is written over but an earlier data set, finished or not."""
    if (dataset / "cases").is_dir() and (dataset / INDEX_NAME).exists():
        Dataset.open(dataset)
    elif dataset.is_file() or (not (dataset / MARKER_NAME).exists() and any(dataset.glob("[!.]*"))):
        raise InputError(f"{dataset} already holds something other than a data set: name a new folder.")
    dataset.mkdir(parents=True, exist_ok=True)
    (dataset / MARKER_NAME).touch()


def _prepare_cases(entries: list[Entry], legend: Legend, dataset: Path, workers: int) -> Iterator[Record | Exclusion]:
    pending = []
    for entry in entries:
        if record := finished_record(entry, legend=legend, dataset=dataset):
            yield record
        else:
            pending.append(entry)
    log.info("Preparing %d cases; %d more are up to date.", len(pending), len(entries) - len(pending))
    work = partial(prepare_case, legend=legend, dataset=dataset)
    with (
        WorkerPool[Entry, Record | Exclusion](work, pending, workers=workers) as pool,
        progress(len(pending), "Preparing") as advance,
    ):
        for outcome in pool.outcomes(model_gland):
            result = outcome.value
            if isinstance(result, Failure):
                if result.is_disk_fault:
                    raise CspcaError(f"{dataset} cannot take more files: make room, and run the same command again.")
                result = Exclusion(outcome.job.name, Reason.FAILED, result.reason)
            advance(f"{outcome.job.name}: {result.case.annotation if isinstance(result, Record) else result.detail}")
            yield result


def model_gland(exam: WorkingExam) -> Region:
    """The gland that the shipped model finds, on the working grid."""
    prediction = _starter().predict_working(exam)
    if not prediction.findings.is_determined:
        raise InputError("The shipped model finds no prostate in it: check the scans, or mark the gland too.")
    return prediction.findings.gland


@cache
def _starter() -> "Detector":
    from cspca.detector import Detector

    return Detector.load()
