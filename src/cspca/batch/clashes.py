"""Telling a case that has changed from another patient's case of the same name, as when two exports each have a 001.

The path says nothing: a container sees every export at /input. So the scans decide.
"""

from pathlib import Path

from cspca.batch.output import stored_result
from cspca.errors import CspcaError
from cspca.readers.cases import ReadCase
from cspca.readers.volumes.images import read_volume
from cspca.writers.dicom import SEG_NAME
from cspca.writers.maps import GLAND_MASK_NAME

GRID_TOLERANCE = 1e-3
NAME_TAKEN = (
    "The output folder holds the result of another exam with this name, which was left as it is: name a new output "
    "folder. If you have corrected this case's T2, delete its folder of results and run again."
)


def refuse_another_exam(folder: Path, case: ReadCase) -> None:
    """Raise `CspcaError` if a case's folder holds the result of another T2 that is not from the same DICOM study."""
    earlier = stored_result(folder)
    if earlier is None or earlier.voxel_hash == case.exam.voxel_hash() or _is_same_study(folder / SEG_NAME, case):
        return
    # A result of format 1 has no hash. Its grid was planned on the patient, so that tells exams apart too.
    if earlier.voxel_hash is None and _is_on_same_grid(folder / GLAND_MASK_NAME, case):
        return
    raise CspcaError(NAME_TAKEN)


def _is_same_study(seg: Path, case: ReadCase) -> bool:
    if not (case.t2w_datasets and seg.is_file()):
        return False
    from pydicom import dcmread  # volumes need not wait for it

    keywords = ["StudyInstanceUID", "PatientID", "PatientName"]
    earlier = dcmread(seg, specific_tags=keywords)
    return all(str(earlier.get(keyword) or "") == str(case.t2w_datasets[0].get(keyword) or "") for keyword in keywords)


def _is_on_same_grid(mask: Path, case: ReadCase) -> bool:
    return mask.is_file() and read_volume(mask).IsSameImageGeometryAs(case.exam.t2w, GRID_TOLERANCE, GRID_TOLERANCE)
