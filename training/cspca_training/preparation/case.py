"""Preparing one case. It runs in a worker process, which never imports torch."""

import hashlib
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import SimpleITK as sitk

from cspca import __version__
from cspca.imaging.components import components
from cspca.imaging.geometry import NOTHING, Region
from cspca.imaging.working import WorkingExam
from cspca.pipeline.grid import to_working_grid
from cspca.system.storage import write_json
from cspca_training.dataset import INDEX_NAME, Annotation, Case, GlandSource, case_folder, write_case_arrays
from cspca_training.labels.annotation import annotate, check_lesions_against_gland, check_scribbles_near_gland
from cspca_training.labels.labelling import Unlabelled
from cspca_training.labels.legend import Legend
from cspca_training.preparation.exclusions import Exclusion, Reason
from cspca_training.preparation.measures import Measures, measure
from cspca_training.preparation.sources import Entry

RECORD_NAME = "record.json"
ARRAY_NAMES = ("channels.npy", "labels.npz", "truth.npz")


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """A finished case. It is written last, so it vouches for the arrays beside it. Folds are assigned afterwards."""

    fingerprint: str
    case: Case
    notes: tuple[str, ...]
    measures: Measures


def finished_record(entry: Entry, *, legend: Legend, dataset: Path) -> Record | None:
    """The case's record, if it was prepared from these very inputs."""
    folder = case_folder(dataset, entry.name)
    with suppress(OSError, msgspec.DecodeError):
        record = msgspec.json.decode((folder / RECORD_NAME).read_bytes(), type=Record)
        if record.fingerprint == _fingerprint(entry, legend) and all((folder / name).exists() for name in ARRAY_NAMES):
            return record
    return None


def prepare_case(entry: Entry, *, legend: Legend, dataset: Path) -> Generator[WorkingExam, Region, Record | Exclusion]:
    """Write one case. If it has no gland label, yield its exam, and be sent the gland that the model finds in it."""
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    fingerprint, scans = _fingerprint(entry, legend), entry.source.read().exam
    exam = to_working_grid(scans)
    try:
        annotated = annotate(entry.labels, legend, exam)
    except Unlabelled as error:
        return Exclusion(entry.name, Reason.UNLABELLED, str(error))
    labels = annotated.labels
    if annotated.gland_source is GlandSource.MODEL:
        labels = replace(labels, gland=(yield exam))
    if annotated.gland_source is not GlandSource.SCRIBBLES:
        check_lesions_against_gland(labels, entry.labels)
        if annotated.annotation is Annotation.SCRIBBLES:
            check_scribbles_near_gland(labels, entry.labels, exam.grid)
    record = Record(
        fingerprint=fingerprint,
        case=Case(
            name=entry.name,
            patient=entry.labels.patient,
            fold=0,
            annotation=annotated.annotation,
            gland_source=annotated.gland_source,
            lesions=len(components(annotated.truth.lesion)),
            simulated=entry.simulated,
            psa_density=entry.labels.clinical.density,
            scales=exam.scales,
            grid=exam.grid,
            native=exam.native,
        ),
        notes=(*scans.notes, *annotated.notes),
        measures=measure(exam, labels.lesion if annotated.annotation is Annotation.MASK else NOTHING),
    )
    folder = case_folder(dataset, entry.name)
    for outdated in (dataset / INDEX_NAME, folder / RECORD_NAME):
        outdated.unlink(missing_ok=True)
    write_case_arrays(folder, exam, labels, annotated.truth)
    write_json(folder / RECORD_NAME, record)
    return record


def _fingerprint(entry: Entry, legend: Legend) -> str:
    """Changes with anything that goes into the case. A new release may resample or find the gland differently."""
    stats = [path.stat() if path.exists() else None for path in entry.labels.files]
    inputs = [
        __version__,
        entry.source.fingerprint,
        entry.simulated,
        entry.labels,
        [stat and (stat.st_size, stat.st_mtime_ns) for stat in stats],
        sorted(legend.meanings.items()) if entry.labels.scribbles else None,
    ]
    return hashlib.sha256(msgspec.msgpack.encode(inputs, enc_hook=lambda path: bytes(path.resolve()))).hexdigest()
