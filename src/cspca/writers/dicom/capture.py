"""The picture as a Secondary Capture, which a PACS viewer shows even if it knows neither SEG nor SR."""

import highdicom as hd
import numpy as np
from numpy.typing import NDArray

from cspca.writers.dicom.series import Series, series_arguments
from cspca.writers.dicom.source import Source
from cspca.writers.result import Result

TO_THE_LEFT_AND_BACK = ("L", "P")
"""Where the picture's rows and columns run."""


def secondary_capture(picture: NDArray[np.uint8], result: Result, source: Source) -> hd.sc.SCImage:
    """`picture` is (rows, columns, RGB). It is stored uncompressed, which every archive takes."""
    capture = hd.sc.SCImage.from_ref_dataset(
        source.instances[0],
        pixel_array=picture,
        photometric_interpretation=hd.PhotometricInterpretationValues.RGB,
        bits_allocated=8,
        coordinate_system=hd.CoordinateSystemNames.PATIENT,
        patient_orientation=TO_THE_LEFT_AND_BACK,
        **series_arguments(Series.PICTURE, result, source),
    )
    capture.BodyPartExamined, capture.BurnedInAnnotation = "PROSTATE", "NO"  # its text names nobody
    return capture
