"""A checkout of PI-CAI's `picai_labels`."""

from pathlib import Path

from msgspec.structs import replace

from cspca.readers.tables.clinical import clinical_of
from cspca.readers.tables.table import Row, read_table
from cspca_training.labels.labelling import CaseLabels, diagnosis_of, patient_of
from cspca_training.labels.masks import mask_files

EXPERT_LESIONS = Path("csPCa_lesion_delineations/human_expert")
GLANDS = Path("anatomical_delineations/whole_gland/AI/Bosma22b")
ZONES = Path("anatomical_delineations/zonal_pz_tz/AI/HeviAI23")
MARKSHEET = Path("clinical_information/marksheet.csv")
SIGNIFICANT_GRADES = ("2", "3", "4", "5")
FAULTY_GLAND = "11050_1001070"
"""The README of picai_labels warns against this case's gland mask."""


def is_picai_labels(folder: Path) -> bool:
    return (folder / EXPERT_LESIONS).is_dir()


def read_picai_labels(folder: Path) -> dict[str, CaseLabels]:
    """Every case that has an expert's mask or a row in the marksheet, by name. No mask is opened.

    A case with no mask is known to be positive if the marksheet says so. It is never negative on its word alone.
    """
    lesions = mask_files(folder / EXPERT_LESIONS / "Pooch25") | mask_files(folder / EXPERT_LESIONS / "resampled")
    glands, zones, rows = mask_files(folder / GLANDS), mask_files(folder / ZONES), _marksheet(folder)
    glands.pop(FAULTY_GLAND, None)
    cases = {}
    for name in sorted(lesions.keys() | rows.keys()):
        labels = CaseLabels(
            patient=patient_of(name),
            lesion_mask=lesions.get(name),
            gland_mask=glands.get(name),
            zone_mask=zones.get(name),
        )
        cases[name] = _with_row(labels, rows[name]) if name in rows else labels
    return cases


def _with_row(labels: CaseLabels, row: Row) -> CaseLabels:
    positive = diagnosis_of(row)
    grades = (row.text("lesion_ISUP") or "").split(",")
    return replace(
        labels,
        positive=positive if positive or labels.lesion_mask else None,
        lesion_count=sum(grade.strip() in SIGNIFICANT_GRADES for grade in grades) or None,
        clinical=clinical_of(row),
    )


def _marksheet(folder: Path) -> dict[str, Row]:
    if not (folder / MARKSHEET).exists():
        return {}
    table = read_table(folder / MARKSHEET, keys=["patient_id"])
    return {f"{row.text('patient_id')}_{row.text('study_id')}": row for row in table}
