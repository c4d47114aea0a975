"""The files of a case that are for looking at: the picture, the report, and what `cspca review` shows."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cspca.readers.cases import Identity
from cspca.writers.report.pages import REPORT_NAME, write_report
from cspca.writers.report.picture import PICTURE_NAME, write_picture
from cspca.writers.report.scene import Scene
from cspca.writers.result import Result

if TYPE_CHECKING:
    from pydicom import Dataset

    from cspca.prediction import Prediction


def write_report_files(
    folder: Path,
    prediction: Prediction,
    result: Result,
    *,
    t2w_datasets: Sequence[Dataset] = (),
    patient: Identity | None = None,
) -> NDArray[np.uint8]:
    """Write the three files, and return the picture's pixels as (rows, columns, RGB)."""
    if prediction.exam is None:
        raise ValueError("A prediction without its exam cannot be drawn.")
    scene = Scene.of(prediction.exam, prediction)
    write_picture(scene, result, folder / PICTURE_NAME)
    write_report(scene, result, folder / REPORT_NAME)
    return np.array(Image.open(folder / PICTURE_NAME))
