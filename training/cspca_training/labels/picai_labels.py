"""A checkout of PI-CAI's `picai_labels`."""

from pathlib import Path

from cspca.imaging.clinical import Clinical
from cspca.readers.tables.clinical import clinical_of
from cspca.readers.tables.table import Row, read_table
from cspca_training.labels.labelling import CaseLabels, diagnosis_of, patient_of
from cspca_training.labels.masks import mask_files

EXPERT_LESIONS = Path("csPCa_lesion_delineations/human_expert")
GLANDS = Path("anatomical_delineations/whole_gland/AI/Bosma22b")
ZONES = Path("anatomical_delineations/zonal_pz_tz/AI/HeviAI23")
MARKSHEET = Path("clinical_information/marksheet.csv")
FAULTY_GLAND = "11050_1001070"
"""The README of picai_labels warns against this case's gland mask."""


def is_picai_labels(folder: Path) -> bool:
    return (folder / EXPERT_LESIONS).is_dir()


def read_picai_labels(folder: Path) -> dict[str, CaseLabels]:
    """Every case that has an expert's mask or a row in the marksheet, by name. No mask is opened.

    The marksheet only checks masks: a case without one gets no diagnosis, and so stays unlabelled.
    """
    lesions = mask_files(folder / EXPERT_LESIONS / "Pooch25") | mask_files(folder / EXPERT_LESIONS / "resampled")
    glands, zones, rows = mask_files(folder / GLANDS), mask_files(folder / ZONES), _marksheet(folder)
    glands.pop(FAULTY_GLAND, None)
    return {
        name: CaseLabels(
            patient=patient_of(name),
            lesion_mask=lesions.get(name),
            gland_mask=glands.get(name),
            zone_mask=zones.get(name),
            positive=diagnosis_of(rows[name]) if name in rows and name in lesions else None,
            clinical=clinical_of(rows[name]) if name in rows else Clinical(),
        )
        for name in sorted(lesions.keys() | rows.keys())
    }


def _marksheet(folder: Path) -> dict[str, Row]:
    if not (folder / MARKSHEET).exists():
        return {}
    table = read_table(folder / MARKSHEET, keys=["patient_id"])
    return {f"{row.text('patient_id')}_{row.text('study_id')}": row for row in table}
