"""Which fold holds out each PROSTATEx patient, as an exam, as a slice and as a finding alike."""

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path

from msgspec.structs import replace

from cspca_training.dataset import Dataset
from cspca_training.starter.published import read_rows

EXAM_FOLDS = {
    "10310_1000316": 4,
    "10327_1000333": 0,
    "10787_1000803": 0,
    "10795_1000811": 1,
    "10876_1000892": 2,
    "10978_1000997": 4,
    "11020_1001040": 3,
    "11149_1001172": 2,
    "11231_1001254": 3,
    "11256_1001279": 0,
    "11373_1001396": 1,
}
"""The folds of the earlier weights. Each network is fine-tuned further, so it must go on holding out the same exams."""


def open_exams(folder: Path) -> Dataset:
    """The real exams of a prepared data set, in `EXAM_FOLDS`."""
    cases = [case for case in Dataset.open(folder).cases if not case.simulated]
    return Dataset(folder, tuple(replace(case, fold=EXAM_FOLDS[case.name]) for case in cases))


def exam_patients(data: Path) -> Mapping[str, int]:
    """The folds of the patients whose whole exams are at hand."""
    return {row["prostatex_id"]: EXAM_FOLDS[row["case"]] for row in read_rows(data / "exams.csv")}


def patient_folds(data: Path) -> Mapping[str, int]:
    """Every patient's fold. Those with no exam are dealt in turn, the ones with a significant finding first."""
    rows = read_rows(data / "finding_patches" / "index.csv") + read_rows(data / "wide_patches" / "index.csv")
    significant = {row["prostatex_id"] for row in rows if row["significant"] == "1"}
    fixed = exam_patients(data)
    others = {row["prostatex_id"] for row in rows} - fixed.keys()
    in_order = sorted(others, key=lambda patient: (patient not in significant, patient))
    return {**fixed, **dict(zip(in_order, cycle(sorted(set(fixed.values())))))}
