"""The input folder of a PI-CAI job on Grand Challenge.

One failed case can sink a submission there, and the sockets say which scan is which. So only a missing or unreadable
T2 or ADC is refused, and all else becomes one of the exam's doubts or notes.
"""

from dataclasses import replace
from pathlib import Path

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.imaging.exam import Exam
from cspca.imaging.scans import Scan
from cspca.readers.scans import LEFT_OUT, read_exam
from cspca.readers.tables.clinical import read_clinical_json
from cspca.readers.volumes.images import volume_stem

SOCKETS = {
    Scan.T2W: "images/transverse-t2-prostate-mri",
    Scan.ADC: "images/transverse-adc-prostate-mri",
    Scan.HBV: "images/transverse-hbv-prostate-mri",
}
CLINICAL_FILE = "clinical-information-prostate-mri.json"


def is_grand_challenge(folder: Path) -> bool:
    """Whether a folder has any of PI-CAI's input sockets."""
    return any((folder / socket).is_dir() for socket in SOCKETS.values())


def read_grand_challenge(folder: Path) -> Exam:
    """The exam in a job's input folder, with its clinical values if they can be read."""
    t2w, adc = _required_scan(folder, Scan.T2W), _required_scan(folder, Scan.ADC)
    hbv, clinical, notes, doubts = None, Clinical(), [], []
    try:
        hbv = _scan_in(folder, Scan.HBV)
    except InputError as error:
        notes.append(f"{LEFT_OUT} {error}")
    try:
        if (folder / CLINICAL_FILE).exists():
            clinical = read_clinical_json(folder / CLINICAL_FILE)
    except InputError as error:
        doubts.append(str(error))
    exam = read_exam(t2w=t2w, adc=adc, hbv=hbv, clinical=clinical, allow_doubts=True)
    return replace(exam, notes=(*exam.notes, *notes), doubts=(*exam.doubts, *doubts))


def _required_scan(folder: Path, scan: Scan) -> Path:
    path = _scan_in(folder, scan)
    if not path:
        raise InputError(f"{folder / SOCKETS[scan]} holds no volume: put the {scan.noun} there, as an .mha file.")
    return path


def _scan_in(folder: Path, scan: Scan) -> Path | None:
    paths = [path for path in (folder / SOCKETS[scan]).glob("*") if volume_stem(path.name)]
    if len(paths) > 1:
        raise InputError(f"{folder / SOCKETS[scan]} holds {len(paths)} volumes: leave only the {scan.noun} there.")
    return paths[0] if paths else None
