"""The PI-CAI detection map and the gland mask, on the T2's exact grid."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cspca.writers.metaimage import write_regions

if TYPE_CHECKING:
    from cspca.prediction import Prediction

DETECTION_MAP_NAME = "cspca_detection_map.mha"
GLAND_MASK_NAME = "gland_mask.mha"


def write_detection_map(prediction: Prediction, path: Path) -> None:
    """Write `prediction.detection_map()` as a compressed `.mha` file."""
    scores = {lesion.region: lesion.score for lesion in prediction.lesions}
    write_regions(path, scores, prediction.geometry, dtype=np.float32)


def write_gland_mask(prediction: Prediction, path: Path) -> None:
    """Write `prediction.gland_mask()` as a compressed `.mha` file."""
    write_regions(path, {prediction.gland: 1}, prediction.geometry, dtype=np.uint8)
