"""The T2 series as the results need to know it.

Anonymisers drop required attributes and leave values that DICOM forbids, and highdicom rightly refuses both. So it is
given tidy stand-ins: the source's identity, on the grid that the T2 was read to.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self
from uuid import NAMESPACE_OID, uuid5

import highdicom as hd
import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, uid
from pydicom.valuerep import DA, TM

from cspca.imaging.geometry import Floats, Geometry
from cspca.writers.result import Result

if TYPE_CHECKING:
    from cspca.prediction import Prediction

TEXTS = ("PatientName", "PatientID", "AccessionNumber", "StudyID", "ReferringPhysicianName")
OPTIONAL_TEXTS = ("IssuerOfPatientID", "StudyDescription")
MOMENTS = {"PatientBirthDate": DA, "StudyDate": DA, "StudyTime": TM}
MULTI_FRAME_CLASSES = (uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage)


@dataclass(frozen=True, kw_only=True)
class Source:
    """The instances that the results refer to, and the seed of the results' own UIDs.

    Attributes:
        slices: The indices in `geometry` that have an image. A slice that the reader filled in has none.
    """

    instances: tuple[Dataset, ...]
    slices: frozenset[int]
    geometry: Geometry
    seed: str

    @classmethod
    def of(cls, datasets: Sequence[Dataset], prediction: Prediction, result: Result) -> Self:
        geometry, seed = prediction.geometry, _seed(datasets, prediction, result)
        series = _series(datasets[0], geometry, seed)
        instances = tuple(_instance(dataset, series, geometry, f"{seed} {n}") for n, dataset in enumerate(datasets))
        return cls(instances=instances, slices=_slices(instances, geometry), geometry=geometry, seed=seed)

    def uid(self, purpose: str) -> hd.UID:
        return stable_uid(f"{self.seed} {purpose}")


def stable_uid(name: str) -> hd.UID:
    """The UID under the 2.25 root of a name-based UUID."""
    return hd.UID.from_uuid(str(uuid5(NAMESPACE_OID, f"cspca {name}")))


def plane_position(geometry: Geometry, z: int) -> hd.PlanePositionSequence:
    return hd.PlanePositionSequence("PATIENT", _decimals(geometry.to_patient([z, 0, 0])))


def _seed(datasets: Sequence[Dataset], prediction: Prediction, result: Result) -> str:
    """A hash of the scans and of all that the objects say, which is the same for a rerun wherever the export lies.

    An archive keeps the first object that it gets under a UID, so any other content needs another.
    """
    instances = [(dataset.get("StudyInstanceUID"), dataset.get("SOPInstanceUID")) for dataset in datasets]
    settings = (result.model.digest, result.software, result.threshold, result.psa_density, result.age)
    digest = hashlib.sha256(repr((instances, settings, result.flags, result.notes)).encode())
    scans = prediction.exam.scans if prediction.exam else {}
    for scan in scans.values():
        digest.update(sitk.GetArrayViewFromImage(scan).data)
    return digest.hexdigest()


def _slices(instances: Sequence[Dataset], geometry: Geometry) -> frozenset[int]:
    frames = [frame for instance in instances for frame in instance.get("PerFrameFunctionalGroupsSequence", ())]
    placed = [frame.PlanePositionSequence[0] for frame in frames] or instances
    return frozenset(_slice_index(each, geometry) for each in placed)


def _series(original: Dataset, geometry: Geometry, seed: str) -> Dataset:
    """What all the instances share. Names and IDs stay exactly as they are, since archives match on them."""
    series = Dataset()
    series.SpecificCharacterSet, series.Modality = "ISO_IR 192", "MR"
    series.Columns, series.Rows = geometry.size[:2]
    for keyword in (*TEXTS, *(keyword for keyword in OPTIONAL_TEXTS if keyword in original)):
        setattr(series, keyword, str(original.get(keyword) or ""))
    for keyword, kind in MOMENTS.items():
        setattr(series, keyword, "")
        with suppress(ValueError):
            setattr(series, keyword, str(kind(re.sub("[-:]", "", str(original.get(keyword) or ""))) or ""))
    series.PatientSex = original.PatientSex if original.get("PatientSex") in ("M", "F", "O") else ""
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
        setattr(series, keyword, original.get(keyword) or stable_uid(f"{seed} {keyword}"))
    return series


def _instance(original: Dataset, series: Dataset, geometry: Geometry, seed: str) -> Dataset:
    instance = Dataset()
    instance.update(series)
    instance.SOPInstanceUID = original.get("SOPInstanceUID") or stable_uid(seed)
    orientation = _decimals(geometry.axes.T[:2].ravel())
    column_spacing, row_spacing, thickness = _decimals(np.array(geometry.spacing))
    if "PerFrameFunctionalGroupsSequence" not in original:
        instance.SOPClassUID = uid.MRImageStorage
        instance.update(_nearest_plane(original, geometry)[0])
        instance.ImageOrientationPatient, instance.PixelSpacing = orientation, [row_spacing, column_spacing]
        instance.SliceThickness = instance.SpacingBetweenSlices = thickness
        return instance
    known = original.get("SOPClassUID") in MULTI_FRAME_CLASSES
    instance.SOPClassUID = original.SOPClassUID if known else uid.EnhancedMRImageStorage
    shared = Dataset()
    shared.PlaneOrientationSequence = hd.PlaneOrientationSequence("PATIENT", orientation)
    shared.PixelMeasuresSequence = hd.PixelMeasuresSequence([row_spacing, column_spacing], thickness, thickness)
    instance.SharedFunctionalGroupsSequence = [shared]
    instance.PerFrameFunctionalGroupsSequence = [
        _frame(frame, geometry) for frame in original.PerFrameFunctionalGroupsSequence
    ]
    instance.NumberOfFrames = len(instance.PerFrameFunctionalGroupsSequence)
    return instance


def _frame(original: Dataset, geometry: Geometry) -> Dataset:
    frame = Dataset()
    frame.PlanePositionSequence = _nearest_plane(original.PlanePositionSequence[0], geometry)
    return frame


def _nearest_plane(placed: Dataset, geometry: Geometry) -> hd.PlanePositionSequence:
    """A slice's place on the grid, without the jitter that the reader evened out."""
    return plane_position(geometry, _slice_index(placed, geometry))


def _slice_index(placed: Dataset, geometry: Geometry) -> int:
    return round(geometry.to_indices(np.array(placed.ImagePositionPatient, float))[0])


def _decimals(numbers: Floats) -> list[float]:
    """Numbers that fit DICOM's 16 characters."""
    return numbers.round(8).tolist()
