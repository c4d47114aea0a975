"""Writing a case's SEG and SR."""

from __future__ import annotations

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from pydicom import Dataset

from cspca.system.storage import whole_file
from cspca.writers.dicom import SEG_NAME, SR_NAME
from cspca.writers.dicom.measurements import measurement_report
from cspca.writers.dicom.segmentation import segmentation
from cspca.writers.dicom.source import Source
from cspca.writers.result import Result

if TYPE_CHECKING:
    from cspca.prediction import Prediction


def write_dicom(
    folder: Path, prediction: Prediction, result: Result, *, t2w: Sequence[Dataset], picture: object
) -> None:
    """Write both objects for an exam whose T2 was read from the instances `t2w`."""
    source = Source.of(t2w, prediction.exam, result)
    seg = segmentation(prediction, result, source)
    _save(seg, folder / SEG_NAME)
    _save(measurement_report(result, source, seg), folder / SR_NAME)


def _save(dataset: Dataset, path: Path) -> None:
    content = BytesIO()  # pydicom would wrap a full disk's error in one of its own, without the errno
    dataset.save_as(content, enforce_file_format=True)
    with whole_file(path) as partial:
        partial.write_bytes(content.getbuffer())
