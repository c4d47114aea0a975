"""`reference.json`: what a model made of the phantom where it was trained, to check it wherever it runs next.

A detection map cannot be the whole reference. Thresholds and peak picking can turn the rounding of float16 or bfloat16
into other lesions when a model is unsure, and a model that finds nothing agrees with every fault that finds nothing.
So the reference also holds the networks' response, which moves smoothly with rounding and is never blank.
"""

import lzma
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cspca.challenge.submission import PREVALENCE, Submission
from cspca.detector import Detector
from cspca.errors import ModelError
from cspca.model.graph import CLASSES
from cspca.phantom import phantom
from cspca.pipeline.grid import to_working_grid
from cspca.pipeline.normalisation import central_box, grid_centre, network_input
from cspca.system.hardware import Device
from cspca.system.storage import read_versioned, write_json

FORMAT_VERSION = 2
REFERENCE_NAME = "reference.json"
BLOCKS = (4, 4, 4)
"""The response is averaged over this many blocks of the paper's crop, along z, y and x."""
LEAST_PROBABILITY = 1e-12
FLOAT32_TOLERANCE = 0.002
REDUCED_TOLERANCE = 0.05
"""How far a response may be from the reference, as a share of 1 plus its magnitude."""


class Reference(Struct, frozen=True, kw_only=True):
    """Computed on a CPU in float32.

    Attributes:
        detection_map: Its little-endian float32 voxels, compressed with xz.
        response: The log-probability of each class in each block, averaged over the folds.
    """

    format_version: int = FORMAT_VERSION
    likelihood: float
    detection_map: bytes
    response: tuple[float, ...]

    @property
    def submission(self) -> Submission:
        scores = np.frombuffer(lzma.decompress(self.detection_map), dtype="<f4")
        return Submission(scores.reshape(phantom().gland.shape), self.likelihood)


@dataclass(frozen=True, kw_only=True)
class ReferenceCheck:
    """`faults` is empty if the check passed. `rounding` lists the differences that reduced precision alone caused."""

    faults: list[str]
    rounding: list[str]


def write_reference(model_folder: Path) -> None:
    """Record a finished model's result on the phantom. Call it again after any change to the folder."""
    detector = Detector.load(model_folder, device=Device.CPU, full_precision=True)
    submission = _submission(detector)
    reference = Reference(
        likelihood=submission.likelihood,
        detection_map=lzma.compress(submission.scores.astype("<f4").tobytes(), preset=1),
        response=tuple(_response(detector).round(5).tolist()),
    )
    write_json(model_folder / REFERENCE_NAME, reference)


def read_reference(model_folder: Path) -> Reference:
    path = model_folder / REFERENCE_NAME
    if not path.is_file():
        raise ModelError(f"{path} is missing: copy the whole model folder, or run `cspca container reference`.")
    return read_versioned(path, Reference, newest=FORMAT_VERSION, migrations={1: _from_format_1}, error=ModelError)


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had the likelihood 0.5 for a model that found no gland in the phantom."""
    return fields | {"likelihood": PREVALENCE} if fields.get("likelihood") == 0.5 else fields


def compare_with_reference(found: Submission, model_folder: Path) -> ReferenceCheck:
    """Check what a run on this machine, in its usual precision, made of the phantom.

    In float32 the model must repeat its reference here, and in the usual precision its response must be near it.
    `found` must be the reference's submission, or else be what that precision gives.
    """
    reference = read_reference(model_folder)
    exact = Detector.load(model_folder, device=Device.CPU, full_precision=True)
    usual = Detector.load(model_folder)
    faults = [f"in float32, {fault}" for fault in _submission(exact).differences(reference.submission)]
    for detector, tolerance in ((exact, FLOAT32_TOLERANCE), (usual, REDUCED_TOLERANCE)):
        error = np.max(np.abs(_response(detector) - reference.response) / (1 + np.abs(reference.response)))
        if error > tolerance:
            faults.append(f"in {detector.precision}, the networks' response is off by {error:.1%}")
    differences = found.differences(reference.submission)
    if differences and not faults and not found.differences(_submission(usual)):
        return ReferenceCheck(faults=[], rounding=differences)
    return ReferenceCheck(faults=differences + faults, rounding=[])


def _submission(detector: Detector) -> Submission:
    return Submission.of(detector.predict_exam(phantom().exam))


def _response(detector: Detector) -> NDArray[np.float64]:
    """See `Reference.response`. The crop is fixed, since the search for the gland is not smooth either."""
    exam = to_working_grid(phantom().exam, detector.manifest.spacing)
    window, centre = central_box(exam), grid_centre(exam)
    outputs = [one.probabilities(network_input(exam, one.view, window, centre=centre)) for one in detector.ensembles]
    classes = np.concatenate([output[:, :CLASSES] for output in outputs])
    logs = np.log(classes.astype(np.float64) + LEAST_PROBABILITY).mean(axis=0)
    blocks = (np.array_split(np.arange(length), count) for length, count in zip(window.shape, BLOCKS, strict=True))
    return np.stack([logs[:, *np.ix_(*block)].mean(axis=(1, 2, 3)) for block in product(*blocks)], axis=1).ravel()
