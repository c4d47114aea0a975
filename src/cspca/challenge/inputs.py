"""Writing an exam as a job's input folder."""

from pathlib import Path

from cspca.imaging.exam import Exam
from cspca.readers.grand_challenge import SOCKETS
from cspca.writers.maps import write_volume


def write_scans(exam: Exam, folder: Path) -> None:
    """Write each scan into its socket, as compressed MetaImage like the platform's."""
    for scan, image in exam.scans.items():
        write_volume(image, folder / SOCKETS[scan] / f"{scan}.mha")
