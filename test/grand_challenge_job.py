"""Real exams as Grand Challenge lays them out, and the outside check of their results."""

import json
import runpy
import shutil
import uuid

import SimpleITK as sitk

from cspca.challenge.layout import DETECTION_MAP, LIKELIHOOD
from cspca.readers.grand_challenge import CLINICAL_FILE, SOCKETS


def write_job(t2w, folder):
    """Lay out the exam of a PI-CAI `*_t2w.mha`, with all else that the platform puts beside the three scans."""
    sockets = {**SOCKETS, "cor": "images/coronal-t2-prostate-mri", "sag": "images/sagittal-t2-prostate-mri"}
    for scan, socket in sockets.items():
        (folder / socket).mkdir(parents=True)
        source = t2w.with_name(t2w.name.replace("t2w", scan)) if scan in SOCKETS else t2w
        shutil.copyfile(source, folder / socket / f"{uuid.uuid4()}.mha")
    clinical = {"patient_age": 66, "PSA_report": 8.1, "PSAD_report": None, "scanner_manufacturer": "SIEMENS"}
    (folder / CLINICAL_FILE).write_text(json.dumps(clinical))
    (folder / "inputs.json").write_text("[]")
    return folder


def outside_faults(shared, t2w, output):
    """What the independent checker finds wrong with a job's output."""
    checker = runpy.run_path(str(shared / "tools/check_output.py"))
    faults = checker["map_faults"](sitk.ReadImage(t2w), sitk.ReadImage(output / DETECTION_MAP))
    return faults + checker["likelihood_faults"](output / LIKELIHOOD)
