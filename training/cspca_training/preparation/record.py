"""The record of a finished case, by which a later run knows that it need not be done again."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec

from cspca import __version__
from cspca.errors import InputError
from cspca_training.dataset import FORMAT_VERSION, Case, Dataset, case_folder
from cspca_training.labels.legend import Legend
from cspca_training.labels.segments import task_file
from cspca_training.preparation.inputs import CaseInput
from cspca_training.preparation.measures import Measures

RECORD_NAME = "record.json"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What decides a prepared case, besides its own files.

    Attributes:
        legend: For scribble files.
        mask_legend: For lesion masks.
        spacings: Those that are stored.
        labeller: The digest of the model that scribbles exams known only to be positive, if there is one.
    """

    legend: Legend
    mask_legend: Legend
    spacings: tuple[tuple[float, ...], ...]
    allow_doubts: bool
    labeller: str | None


class CaseRecord(msgspec.Struct, frozen=True, kw_only=True):
    """A finished case. It is written after the arrays beside it. Patient and fold are assigned anew in each run."""

    fingerprint: str
    labeller: str | None
    case: Case
    notes: tuple[str, ...]
    doubts: tuple[str, ...]
    measures: Measures


def finished_record(case: CaseInput, settings: Settings, dataset: Path) -> CaseRecord | None:
    """The case's record, if it was prepared from these very inputs and its files are whole."""
    try:
        record = msgspec.json.decode((case_folder(dataset, case.name) / RECORD_NAME).read_bytes(), type=CaseRecord)
        if record.fingerprint != fingerprint(case, settings):
            return None
        Dataset(dataset, (record.case,)).check_files()
    except (OSError, msgspec.DecodeError, InputError):
        return None
    if record.doubts and not settings.allow_doubts:
        return None
    return record if record.case.annotation.locates_lesions or record.labeller == settings.labeller else None


def fingerprint(case: CaseInput, settings: Settings) -> str:
    """A hash of all that goes into a case. A new release may resample or find the gland differently."""
    labels = case.labels
    files = [*labels.files, *filter(None, map(task_file, [*labels.masks, *labels.scribbles]))]
    stats = [path.stat() for path in files if path.exists()]
    inputs = [
        (__version__, FORMAT_VERSION, settings.spacings),
        (case.source.fingerprint, case.simulated, msgspec.structs.replace(labels, patient="")),
        [(stat.st_size, stat.st_mtime_ns) for stat in stats],
        sorted(settings.legend.meanings.items()) if labels.scribbles else None,
        sorted(settings.mask_legend.meanings.items()) if labels.masks else None,
    ]
    return hashlib.sha256(msgspec.msgpack.encode(inputs, enc_hook=lambda path: bytes(path.resolve()))).hexdigest()
