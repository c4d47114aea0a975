"""What a few scribbled exams gain, on a simulated site with a 1.5 T scanner.

    python benchmarks/fine_tuning.py WORK --labels picai_labels/ [--init MODEL] [--fold K ...]

The site's exams get the marks that `cspca review` stores: one stroke in each lesion, or "clear". Each fold is then
fine-tuned as `cspca train --init` would, and compared with the network that it started from, on other simulated
patients with whole masks. Run it again to resume.
"""

import logging
import time
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy import ndimage

from cspca import Detector
from cspca.imaging.geometry import Geometry, Region
from cspca.imaging.scans import Scan
from cspca.review.marks import Marks, ReviewedExam, ReviewStatus, Stroke, marks_path
from cspca.system.storage import write_json
from cspca_training.dataset import Case, Dataset
from cspca_training.evaluation.metrics import Metrics
from cspca_training.evaluation.paired import PairedComparison
from cspca_training.evaluation.scoring import score_predictions
from cspca_training.preparation.preparing import prepare
from cspca_training.simulation.cohort import simulate
from cspca_training.simulation.styles import Scanner
from cspca_training.train.training import train

SITE_SIZES = (10, 40)
TEST_EXAMS = 60
SEED = 16


def main(
    work: Path,
    labels: Annotated[Path, typer.Option(help="A picai_labels checkout, for the anatomy.")],
    init: str = "starter",
    fold: Annotated[list[int] | None, typer.Option(help="Only this fold; repeatable.")] = None,
) -> None:
    cohort, count = work / "cohort", max(SITE_SIZES) + TEST_EXAMS
    simulate(cohort, labels=labels, count=count, positive_share=0.5, scanners=[Scanner.LOW_FIELD], seed=SEED, workers=1)
    prepare(cohort, work / "masks", fine=False, workers=1)
    masks = Dataset.open(work / "masks")
    patients = {case.patient for case in site_cases(masks, max(SITE_SIZES))}
    test = [case for case in masks.cases if case.patient not in patients]

    @cache
    def on_test(model: str | Path, fold: int) -> Metrics:
        return measure(Detector.load(model, fold=fold), masks, test)

    for size in SITE_SIZES:
        site = work / f"site-{size}"
        for case in site_cases(masks, size):
            write_marks(site / "review", case, masks.truth(case).lesion)
        prepare(cohort / "images", site / "dataset", labels=site / "review", fine=False, workers=1)
        started = time.process_time()
        model = train(site / "dataset", site / "run", init=init, folds=fold, device="cpu")
        print(f"\n{size} simulated exams: training took {time.process_time() - started:.0f} CPU seconds.")
        for number in Detector.load(model).identity.folds:
            comparison = PairedComparison.of(on_test(model, number), on_test(init, number))
            print(*comparison.lines(first=f"fold {number}", second="its start"), sep="\n", flush=True)


def site_cases(dataset: Dataset, size: int) -> list[Case]:
    """The first cases of each class, half of them positive."""
    by_class = ([case for case in dataset.cases if case.positive is positive] for positive in (True, False))
    return [case for cases in by_class for case in cases[: size // 2]]


def write_marks(review: Path, case: Case, lesions: Region) -> None:
    voxel_hash = str(case.voxel_hash)
    numbered, count = ndimage.label(lesions.mask, np.ones((3, 3, 3))) if lesions.voxels else (lesions.mask, 0)
    marks = Marks(
        exam=ReviewedExam(case=case.name, voxel_hash=voxel_hash, centre_mm=tuple(map(float, case.native.centre))),
        status=ReviewStatus.POSITIVE if count else ReviewStatus.CLEAR,
        candidates_hidden=True,
        marks={
            str(number): stroke_in(Region(lesions.box, numbered == number), case.native)
            for number in range(1, count + 1)
        },
    )
    write_json(marks_path(review, case.name, voxel_hash), marks)


def stroke_in(lesion: Region, geometry: Geometry) -> Stroke:
    """A left-right stroke through the deepest point of the lesion's largest slice, which stays inside it."""
    z = lesion.mask.sum(axis=(1, 2)).argmax()
    depth = ndimage.distance_transform_edt(np.pad(lesion.mask[z], 1))[1:-1, 1:-1]
    y, x = np.unravel_index(depth.argmax(), depth.shape)
    reach = int(0.7 * depth.max())
    ends = geometry.to_patient(np.add([(z, y, x - reach), (z, y, x + reach)], lesion.box.start))
    return Stroke(scan=Scan.T2W, points_mm=tuple(map(tuple, ends.tolist())))


def measure(detector: Detector, dataset: Dataset, cases: list[Case]) -> Metrics:
    return score_predictions(
        (case, dataset.truth(case), detector.predict_working(dataset.exam(case))) for case in cases
    )


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    typer.run(main)
