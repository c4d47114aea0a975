"""Writing a box detector's RUN/oof and RUN/model from the folds that are fitted."""

import logging
import shutil
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image
from cspca.model.manifest import BOX_DETECTOR_NAME
from cspca.system.storage import whole_file, write_json
from cspca.writers.maps import write_volume
from cspca_training.boxes.detector import BoxDetector, BoxModel, read_box_model, weights_path
from cspca_training.evaluation.matching import Detection
from cspca_training.train.job import Job
from cspca_training.train.run import run_lock

log = logging.getLogger(__name__)


def write_box_results(job: Job) -> None:
    """Keep the last weights of each newly fitted fold, and write the detection maps of its held-out cases."""
    model = job.run / "model"
    with run_lock(job.run):
        written = read_box_model(model).folds if (model / BOX_DETECTOR_NAME).exists() else ()
        fitted = [fold for fold in job.dataset.folds if job.folder(fold).fit.exists()]
        for fold in fitted:
            if fold not in written:
                _write_fold(job, fold)
        write_json(model / BOX_DETECTOR_NAME, BoxModel(recipe=job.recipe, folds=tuple(sorted({*written, *fitted}))))
    subset = "" if len(fitted) == len(job.dataset.folds) else " --subset"
    log.info(
        "%d of %d folds are done. To score them: cspca evaluate %s --truth %s%s -o scores",
        *(len(fitted), len(job.dataset.folds), job.run / "oof", job.dataset.folder, subset),
    )


def _write_fold(job: Job, fold: int) -> None:
    log.info("fold %d: predicting its held-out cases", fold)
    folder, weights = job.folder(fold), weights_path(job.run / "model", fold)
    with whole_file(weights) as partial:
        shutil.copyfile(folder.snapshot(folder.read_fit().snapshots[-1]), partial)
    detector = BoxDetector.of(job.recipe, [weights], device=job.device)
    for case in job.held_out_cases(fold):
        scores = _painted(detector.detect(job.dataset.exam(case)), case.native)
        write_volume(to_image(scores, case.native), job.run / "oof" / f"{case.name}_detection_map.mha")


def _painted(detections: Sequence[Detection], grid: Geometry) -> NDArray[np.float32]:
    scores = np.zeros(grid.shape, dtype=np.float32)
    for detection in detections:
        scores[detection.region.box.slices][detection.region.mask] = detection.score
    return scores
