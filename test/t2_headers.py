"""Headers of a T2 series on the made-up exam's grid, in the forms that results must be able to refer to."""

import highdicom as hd
from pydicom import Dataset, uid

from findings import OBLIQUE

MISSING_SLICE = 5


def classic():
    instances = [Dataset() for _ in range(OBLIQUE.shape[0])]
    for z, instance in enumerate(instances):
        instance.SOPClassUID, instance.SOPInstanceUID = uid.MRImageStorage, f"1.2.3.1.{z + 1}"
        instance.StudyInstanceUID, instance.SeriesInstanceUID = "1.2.3", "1.2.3.1"
        instance.FrameOfReferenceUID, instance.SpecificCharacterSet = "1.2.3.9", "ISO_IR 100"
        instance.PatientName, instance.PatientID, instance.PatientSex = "Müller^Jörg", "007", "M"
        instance.PatientBirthDate, instance.StudyDate, instance.StudyTime = "19500101", "20240229", "101500.25"
        instance.AccessionNumber, instance.StudyID = "A1", "1"
        instance.ImagePositionPatient = OBLIQUE.to_patient([z, 0, 0]).round(6).tolist()
    return instances


def anonymised():
    instances = classic()
    for instance in instances:
        for keyword in ("PatientName", "PatientID", "AccessionNumber", "StudyID", "StudyTime", "FrameOfReferenceUID"):
            delattr(instance, keyword)
        instance.PatientSex, instance.PatientBirthDate, instance.StudyDate = "U", "00000000", "2024-02-29"
    return instances


def jittered():
    instances = classic()
    for z, instance in enumerate(instances):
        instance.ImagePositionPatient = OBLIQUE.to_patient([z + 0.008 * (-1) ** z, 0, 0]).round(3).tolist()
    return instances


def missing_a_slice():
    return [instance for z, instance in enumerate(classic()) if z != MISSING_SLICE]


def enhanced():
    instance, frames = classic()[0], [Dataset() for _ in classic()]
    for frame, plane in zip(frames, reversed(classic()), strict=True):
        frame.PlanePositionSequence = hd.PlanePositionSequence("PATIENT", plane.ImagePositionPatient)
    instance.SOPClassUID, instance.PerFrameFunctionalGroupsSequence = uid.EnhancedMRImageStorage, frames
    del instance.ImagePositionPatient
    return [instance]
