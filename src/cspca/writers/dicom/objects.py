"""Writing a case's SEG, SR and Secondary Capture."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from cspca.system.storage import whole_file
from cspca.writers.dicom import CAPTURE_NAME, SEG_NAME, SR_NAME
from cspca.writers.dicom.capture import secondary_capture
from cspca.writers.dicom.measurements import measurement_report
from cspca.writers.dicom.segmentation import segmentation, segments_of
from cspca.writers.dicom.source import Source
from cspca.writers.result import Result

if TYPE_CHECKING:
    from cspca.prediction import Prediction


def write_dicom(
    folder: Path, prediction: Prediction, result: Result, *, t2w: Sequence[Dataset], picture: NDArray[np.uint8]
) -> None:
    """Write the three objects for an exam whose T2 was read from the instances `t2w`."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # they quote names and IDs that look odd
        source = Source.of(t2w, prediction, result)
        segments = segments_of(prediction, result)
        seg = segmentation(result, source, segments)
        _save(seg, folder / SEG_NAME)
        _save(measurement_report(result, source, segments, seg), folder / SR_NAME)
        _save(secondary_capture(picture, result, source), folder / CAPTURE_NAME)


def _save(dataset: Dataset, path: Path) -> None:
    content = BytesIO()  # pydicom would wrap a full disk's error in one of its own, without the errno
    dataset.save_as(content, enforce_file_format=True)
    with whole_file(path) as partial:
        partial.write_bytes(content.getbuffer())
