"""The files of a case that are for looking at: the picture, the report, and what `cspca review` shows."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from numpy.typing import NDArray

from cspca.system.storage import whole_file
from cspca.writers.report.pages import REPORT_NAME, write_report
from cspca.writers.report.picture import PICTURE_NAME, as_png, draw_picture
from cspca.writers.report.scene import Scene
from cspca.writers.report.slice_names import slice_names
from cspca.writers.report.viewer import VIEWER_NAME, ViewerData
from cspca.writers.result import Result

if TYPE_CHECKING:
    from pydicom import Dataset

    from cspca.prediction import Prediction
    from cspca.readers.cases import Identity

REPORT_FILES = (PICTURE_NAME, REPORT_NAME, VIEWER_NAME)


def write_report_files(
    folder: Path,
    prediction: Prediction,
    result: Result,
    *,
    t2w_datasets: Sequence[Dataset] = (),
    patient: Identity | None = None,
) -> NDArray[np.uint8]:
    """Write the three files, and return the picture's pixels as (rows, columns, RGB).

    `t2w_datasets` give the scanner's image numbers. The `patient` is named in the report, and in neither other file.
    """
    scene = Scene.of(prediction)
    names = slice_names(scene.grid, prediction.geometry, t2w_datasets)
    picture = draw_picture(scene, result, names)
    data = ViewerData.of(scene, result, t2w=prediction.geometry, slice_names=names)
    for name, content in {PICTURE_NAME: as_png(picture), VIEWER_NAME: msgspec.json.encode(data)}.items():
        with whole_file(folder / name) as partial:
            partial.write_bytes(content)
    write_report(data, result, folder / REPORT_NAME, patient=patient)
    return np.asarray(picture)
