"""Labels in a table: a manifest, a table given with `--labels`, or one of Prostate158's."""

import os
from pathlib import Path

from msgspec.structs import replace

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.readers.tables.clinical import clinical_of
from cspca.readers.tables.joining import PATIENT
from cspca.readers.tables.table import Row, column_name
from cspca_training.labels.labelling import CaseLabels, diagnosis_of
from cspca_training.labels.scribble_files import scribble_stem

PROSTATE158_LESIONS = ("adc_tumor_reader1", "t2_tumor_reader1")
PROSTATE158_ANATOMY = "t2_anatomy_reader1"
PROSTATE158_PERIPHERAL = 2


def with_row(labels: CaseLabels, row: Row) -> CaseLabels:
    """The labels, with whatever a row gives in place of their own."""
    if column_name(PROSTATE158_ANATOMY) in row.cells:
        labels = _with_prostate158(labels, row)
    diagnosis, clinical = diagnosis_of(row), clinical_of(row)
    return replace(
        labels,
        patient=row.text(*PATIENT) or labels.patient,
        lesion_mask=_path(row, "lesion_mask") or labels.lesion_mask,
        gland_mask=_path(row, "gland_mask") or labels.gland_mask,
        zone_mask=_path(row, "zone_mask") or labels.zone_mask,
        scribbles=_scribbles(row) or labels.scribbles,
        positive=labels.positive if diagnosis is None else diagnosis,
        clinical=labels.clinical if clinical == Clinical() else clinical,
    )


def _with_prostate158(labels: CaseLabels, row: Row) -> CaseLabels:
    """Reader 1 marked every study, so here alone a blank cell means that there is no lesion."""
    lesions, anatomy = _path(row, *PROSTATE158_LESIONS), _path(row, PROSTATE158_ANATOMY)
    return replace(
        labels,
        lesion_mask=lesions,
        gland_mask=anatomy,
        zone_mask=anatomy,
        peripheral_value=PROSTATE158_PERIPHERAL,
        positive=None if lesions else False,
    )


def _scribbles(row: Row) -> tuple[Path, ...]:
    """One file, or all the scribble files in a folder."""
    if not (path := _path(row, "scribbles")):
        return ()
    return tuple(sorted(file for file in path.iterdir() if scribble_stem(file))) if path.is_dir() else (path,)


def _path(row: Row, *names: str) -> Path | None:
    if not (cell := row.text(*names)):
        return None
    path = row.path.parent / cell.replace("\\", "/")
    if not os.access(path, os.R_OK):
        raise InputError(f"{row.place}: {cell!r} cannot be found or read, so give its path from the table's folder.")
    return path
