"""Each further DICOM study of `cspca predict`, with its SEG, SR and report, against the same exam as volumes."""

from collections.abc import Iterator
from pathlib import Path

import pydicom
import SimpleITK as sitk
from pydicom.uid import generate_uid

from comparisons.inputs import STUDIES, Inputs
from comparisons.table import Row
from cspca.readers.discovery.search import find_cases

COPIES = 7
UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")


def compare(inputs: Inputs) -> Iterator[Row]:
    further = []
    for write in (_write_studies, _write_volumes):
        few, many = inputs.new_folder(), inputs.new_folder()
        write(few, 0)
        for copy in range(COPIES):
            write(many, copy)
        further.append(
            inputs.command_seconds("predict", many, float32=True) - inputs.command_seconds("predict", few, float32=True)
        )
    work = "Each further DICOM study, over the same exam as volumes"
    yield Row(work=work, ours=further[0] / further[1], target=2, unit="times")


def _write_studies(folder: Path, copy: int) -> None:
    """The real studies, under UIDs of this copy's own."""
    for number, file in enumerate(filter(Path.is_file, STUDIES.rglob("*"))):
        instance = pydicom.dcmread(file)
        for keyword in UIDS:
            instance[keyword].value = generate_uid(entropy_srcs=[instance[keyword].value, str(copy)])
        instance.save_as(folder / f"{copy}-{number}.dcm")


def _write_volumes(folder: Path, copy: int) -> None:
    for case in find_cases(STUDIES):
        for scan, image in case.read().exam.scans.items():
            sitk.WriteImage(image, folder / f"{copy}{case.name}_{scan}.mha", useCompression=True)
