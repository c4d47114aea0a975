"""Labels in a table: a manifest, a table given with `--labels`, or one of Prostate158's."""

import os
from pathlib import Path

from msgspec.structs import replace

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.readers.tables.clinical import clinical_of
from cspca.readers.tables.joining import PATIENT
from cspca.readers.tables.table import Row
from cspca_training.labels.labelling import CaseLabels, diagnosis_of
from cspca_training.labels.scribble_files import scribble_stem

LESION_COUNT = ("lesion_count", "num_lesions", "number_of_lesions", "lesions")
MOST_LESIONS = 20
PROSTATE158_ADC_LESIONS = "adc_tumor_reader1"
PROSTATE158_LESIONS = (PROSTATE158_ADC_LESIONS, "t2_tumor_reader1")
PROSTATE158_ANATOMY = "t2_anatomy_reader1"
PROSTATE158_PERIPHERAL = 2


def with_row(labels: CaseLabels, row: Row) -> CaseLabels:
    """The labels, with whatever a row gives in place of their own."""
    if row.text(PROSTATE158_ANATOMY):
        labels = _with_prostate158(labels, row)
    diagnosis, clinical = diagnosis_of(row), clinical_of(row)
    labels = replace(
        labels,
        patient=row.text(*PATIENT) or labels.patient,
        lesion_mask=_path(row, "lesion_mask") or labels.lesion_mask,
        gland_mask=_path(row, "gland_mask") or labels.gland_mask,
        zone_mask=_path(row, "zone_mask") or labels.zone_mask,
        scribbles=tuple(dict.fromkeys([*labels.scribbles, *_scribbles(row)])),
        positive=labels.positive if diagnosis is None else diagnosis,
        clinical=labels.clinical if clinical == Clinical() else clinical,
    )
    if labels.positive and not labels.lesion_mask:
        labels = replace(labels, lesion_count=_lesion_count(row) or labels.lesion_count)
    return labels


def _lesion_count(row: Row) -> int | None:
    count = row.number(*LESION_COUNT)
    if count is not None and count not in range(1, MOST_LESIONS + 1):
        raise InputError(f"{row.place} gives a positive case {count:g} lesions: write 1 to {MOST_LESIONS}, or nothing.")
    return None if count is None else int(count)


def _with_prostate158(labels: CaseLabels, row: Row) -> CaseLabels:
    """Reader 1 marked every study, so here alone a blank cell means that there is no lesion."""
    lesions, anatomy = _path(row, *PROSTATE158_LESIONS), _path(row, PROSTATE158_ANATOMY)
    return replace(
        labels,
        lesion_mask=lesions,
        lesions_on_adc=bool(row.text(PROSTATE158_ADC_LESIONS)),
        gland_mask=anatomy,
        zone_mask=anatomy,
        peripheral_value=PROSTATE158_PERIPHERAL,
        positive=None if lesions else False,
    )


def _scribbles(row: Row) -> tuple[Path, ...]:
    """One file, or all the scribble files in a folder."""
    path = _path(row, "scribbles")
    if not path:
        return ()
    return tuple(sorted(file for file in path.iterdir() if scribble_stem(file))) if path.is_dir() else (path,)


def _path(row: Row, *names: str) -> Path | None:
    cell = row.text(*names)
    if not cell:
        return None
    path = row.path.parent / cell.replace("\\", "/")
    if not os.access(path, os.R_OK):
        raise InputError(f"{row.place}: {cell!r} cannot be found or read, so give its path from the table's folder.")
    return path
