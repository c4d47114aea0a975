"""PI-CAI's rules for a result, applied to the files that a job left."""

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from cspca.challenge.layout import DETECTION_MAP, LIKELIHOOD
from cspca.challenge.submission import Submission
from cspca.errors import InputError
from cspca.imaging.components import TOUCHING
from cspca.imaging.geometry import Geometry
from cspca.readers.volumes.images import read_volume

GRID_TOLERANCE = 1e-4


def read_valid_submission(output: Path, t2w: Geometry) -> Submission:
    """The result in a job's output folder. It raises `InputError` with the first rule that the result breaks."""
    files = {path.relative_to(output) for path in output.rglob("*") if path.is_file()}
    if files != {DETECTION_MAP, LIKELIHOOD}:
        held = ", ".join(sorted(map(str, files))) or "nothing"
        raise InputError(f"{output} must hold just {DETECTION_MAP} and {LIKELIHOOD}, but it holds {held}.")
    image = read_volume(output / DETECTION_MAP)
    fault = _map_fault(image, t2w)
    if fault:
        raise InputError(f"{output / DETECTION_MAP} breaks a PI-CAI rule: {fault}.")
    return Submission(sitk.GetArrayFromImage(image), _likelihood(output / LIKELIHOOD))


def _map_fault(image: sitk.Image, t2w: Geometry) -> str | None:
    grid, expected = (np.concatenate(msgspec.structs.astuple(each)) for each in (Geometry.of(image), t2w))
    if np.abs(grid - expected).max() > GRID_TOLERANCE:
        return "it must have the T2's size, spacing, origin and direction"
    if image.GetPixelID() != sitk.sitkFloat32:
        return "its voxels must be 32-bit floats"
    scores = sitk.GetArrayViewFromImage(image)
    if not ((scores >= 0) & (scores <= 1)).all():
        return "its values must lie from 0 to 1"
    lesions, count = ndimage.label(scores > 0, TOUCHING)
    if np.unique([lesions[scores > 0], scores[scores > 0]], axis=1).shape[1] > count:
        return "each lesion must hold one value and touch no other"
    return None


def _likelihood(path: Path) -> float:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Annotated[float, msgspec.Meta(ge=0, le=1)])
    except msgspec.DecodeError as cause:
        raise InputError(f"{path} breaks a PI-CAI rule: it must be a bare number from 0 to 1.") from cause
