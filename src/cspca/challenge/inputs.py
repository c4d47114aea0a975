"""Writing an exam as a job's input folder."""

from pathlib import Path

import SimpleITK as sitk

from cspca.imaging.exam import Exam
from cspca.readers.grand_challenge import SOCKETS
from cspca.system.storage import whole_file


def write_scans(exam: Exam, folder: Path) -> None:
    """Write each scan into its socket, as compressed MetaImage like the platform's."""
    for scan, image in exam.scans.items():
        with whole_file(folder / SOCKETS[scan] / f"{scan}.mha") as partial:
            sitk.WriteImage(image, partial, useCompression=True)
