"""Writing an exam as a job's input folder."""

from pathlib import Path

import SimpleITK as sitk

from cspca.exam import Exam
from cspca.readers.grand_challenge import SOCKETS
from cspca.readers.scans import Scan
from cspca.storage import whole_file


def write_scans(exam: Exam, folder: Path) -> None:
    """Write each scan into its socket, as compressed MetaImage like the platform's."""
    for scan, image in zip(Scan, (exam.t2w, exam.adc, exam.hbv), strict=True):
        if image is not None:
            with whole_file(folder / SOCKETS[scan] / f"{scan}.mha") as partial:
                sitk.WriteImage(image, partial, useCompression=True)
