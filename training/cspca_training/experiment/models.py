"""A row's model, whether it is a U-Net or a box detector, as what it finds in a case."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cspca.challenge.submission import challenge_likelihood
from cspca.detector import Detector
from cspca.imaging.geometry import Region
from cspca.model.manifest import BOX_DETECTOR_NAME, MANIFEST_NAME, read_manifest
from cspca.system.hardware import Device, select_device
from cspca_training.boxes.detector import BoxDetector, read_box_model
from cspca_training.dataset import Case, Dataset
from cspca_training.evaluation.matching import Detection


@dataclass(frozen=True)
class Found:
    """What a model found in a case, on the T2's grid. A box detector outlines no gland."""

    likelihood: float
    detections: Sequence[Detection]
    gland: Region | None


Finder = Callable[[Dataset, Case], Found]


def trained_folds(model: Path) -> list[int]:
    """The folds in a run's model folder, which may not be there yet."""
    if (model / BOX_DETECTOR_NAME).exists():
        return list(read_box_model(model).folds)
    return sorted(member.fold for member in read_manifest(model).members) if (model / MANIFEST_NAME).exists() else []


def load_finder(model: Path, *, device: Device, fold: int | None = None) -> Finder:
    """One fold's network, or the ensemble. It reads each case at the spacing that it was trained at."""
    if (model / BOX_DETECTOR_NAME).exists():
        return _box_finder(BoxDetector.load(model, fold=fold, device=select_device(device)))
    return _segmenting_finder(Detector.load(model, fold=fold, device=device))


def _segmenting_finder(detector: Detector) -> Finder:
    def find(dataset: Dataset, case: Case) -> Found:
        prediction = detector.predict_working(dataset.exam(case.at(detector.manifest.spacing)), clinical=case.clinical)
        detections = [Detection(lesion.region, lesion.score) for lesion in prediction.lesions]
        return Found(challenge_likelihood(prediction), detections, prediction.gland)

    return find


def _box_finder(detector: BoxDetector) -> Finder:
    def find(dataset: Dataset, case: Case) -> Found:
        detections = detector.detect(dataset.exam(case.at(detector.recipe.view.spacing)))
        return Found(max((detection.score for detection in detections), default=0.0), detections, None)

    return find
