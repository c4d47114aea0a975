"""Writing scans as DICOM, in the forms that scanners and archives produce."""

import struct
from copy import deepcopy
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from cspca.imaging.geometry import Geometry

T2W = {
    "SeriesDescription": "t2_tse_tra",
    "ImageType": ["ORIGINAL", "PRIMARY", "M", "NORM"],
    "ScanningSequence": "SE",
    "EchoTime": 104,
    "RepetitionTime": 5660,
}
DWI = {
    "SeriesDescription": "ep2d_diff_tra",
    "ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "TRACEW"],
    "ScanningSequence": "EP",
    "EchoTime": 63,
    "RepetitionTime": 2700,
}
ADC = DWI | {"SeriesDescription": "ep2d_diff_tra_ADC", "ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}
DCE = T2W | {"SeriesDescription": "tfl_dyn", "ScanningSequence": "GR", "EchoTime": 1.5, "RepetitionTime": 4}


def uid(*parts):
    return generate_uid(entropy_srcs=[repr(parts)])


def series(image, tags, *, number, study="1", b_value=None, vendor="standard", slopes=None, copy=0):
    """An image's slices as classic MR data sets.

    Args:
        tags: Values by keyword, such as `T2W | {"PatientName": "Doe^John"}`.
        study: Any text. It sets the study's UIDs, its patient ID `P<study>` and its accession number `A<study>`.
        vendor: Where `b_value` goes: "standard", "siemens", "ge", "philips" or "uih".
        slopes: A rescale slope for all slices, or one for each. The stored values are the image's over the slope.
        copy: Tells apart stacks that differ in nothing else.
    """
    geometry = Geometry.of(image)
    voxels = sitk.GetArrayViewFromImage(image)
    datasets = []
    for index, slope in enumerate(np.broadcast_to(1 if slopes is None else slopes, len(voxels))):
        dataset = _instance(study, number, uid(study, number, b_value, index, copy))
        dataset.InstanceNumber = index + 1
        dataset.ImagePositionPatient = _decimals(geometry.to_patient([index, 0, 0]))
        dataset.ImageOrientationPatient = _decimals(geometry.axes[:, :2].T.ravel())
        dataset.PixelSpacing = _decimals(geometry.spacing[1::-1])
        dataset.SliceThickness = dataset.SpacingBetweenSlices = _decimals(geometry.spacing[2:])[0]
        stored = np.round(voxels[index] / slope).clip(0, 65535).astype(np.uint16)
        dataset.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
        if slopes is not None:
            dataset.RescaleSlope, dataset.RescaleIntercept = _decimals([slope, 0])
        if b_value is not None:
            _set_b_value(dataset, b_value, vendor)
        dataset.update(tags)
        datasets.append(dataset)
    return datasets


def save(folder, datasets):
    """Write data sets into a folder, under names that say nothing. Returns their paths."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [Path(folder, f"{dataset.SOPInstanceUID[-16:]}.dcm") for dataset in datasets]
    for dataset, path in zip(datasets, paths, strict=True):
        dataset.save_as(path, enforce_file_format=True)
    return paths


def write_series(folder, image, tags, **options):
    """Write one series, with the options of `series`. Returns the paths in slice order."""
    return save(folder, series(image, tags, **options))


def write_study(folder, exam, *, study="1", tags=None):
    """Write an exam as series 4 (T2), 7 (ADC) and 8 (b = 1400), with `tags` in each. Returns the paths by scan."""
    scans = {"t2w": (T2W, 4, None), "adc": (ADC, 7, None), "hbv": (DWI, 8, 1400)}
    return {
        scan: write_series(folder, getattr(exam, scan), kind | (tags or {}), number=number, study=study, b_value=b)
        for scan, (kind, number, b) in scans.items()
        if getattr(exam, scan) is not None
    }


def enhanced(datasets):
    """Classic slices as the frames of one Enhanced MR data set, in the order given."""
    whole = deepcopy(datasets[0])
    whole.SOPClassUID = EnhancedMRImageStorage
    whole.NumberOfFrames = len(datasets)
    whole.PixelData = b"".join(dataset.PixelData for dataset in datasets)
    shared = {
        "PixelMeasuresSequence": ("PixelSpacing", "SliceThickness", "SpacingBetweenSlices"),
        "PlaneOrientationSequence": ("ImageOrientationPatient",),
        "MRTimingAndRelatedParametersSequence": ("RepetitionTime",),
    }
    per_frame = {
        "PlanePositionSequence": ("ImagePositionPatient",),
        "PixelValueTransformationSequence": ("RescaleSlope", "RescaleIntercept"),
        "MRDiffusionSequence": ("DiffusionBValue",),
    }
    whole.SharedFunctionalGroupsSequence = [_groups(whole, shared)]
    whole.PerFrameFunctionalGroupsSequence = [_groups(dataset, per_frame) for dataset in datasets]
    for groups, dataset in zip(whole.PerFrameFunctionalGroupsSequence, datasets, strict=True):
        groups.MREchoSequence = [_item(EffectiveEchoTime=float(dataset.EchoTime))]
        groups.MRImageFrameTypeSequence = [_item(FrameType=dataset.ImageType)]
    whole.EchoPlanarPulseSequence = "YES" if whole.ScanningSequence == "EP" else "NO"
    for keywords in (*shared.values(), *per_frame.values(), ("EchoTime", "ScanningSequence")):
        for keyword in keywords:
            whole.pop(keyword, None)
    return whole


def _instance(study, number, instance_uid):
    dataset = _item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=MRImageStorage,
        SOPInstanceUID=instance_uid,
        StudyInstanceUID=uid(study),
        SeriesInstanceUID=uid(study, number),
        FrameOfReferenceUID=uid(study, "frame"),
        Modality="MR",
        Manufacturer="Simulated",
        PatientName="Simulated^Patient",
        PatientID=f"P{study}",
        PatientBirthDate="19500102",
        PatientSex="M",
        AccessionNumber=f"A{study}",
        StudyID="1",
        StudyDate="20240102",
        StudyTime="090000",
        ReferringPhysicianName="",
        PositionReferenceIndicator="",
        SeriesNumber=number,
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def _set_b_value(dataset, b_value, vendor):
    """Private elements get the type UN, as they have after passing through an archive that does not know them."""
    if vendor == "standard":
        dataset.DiffusionBValue = float(b_value)
        return
    group, creator, element, value = {
        "siemens": (0x0019, "SIEMENS MR HEADER", 0x0C, f"{b_value:<4}".encode()),
        "ge": (0x0043, "GEMS_PARM_01", 0x39, f"{b_value + 10**9}\\8\\0\\0".encode()),
        "uih": (0x0065, "Image Private Header", 0x09, struct.pack("<d", b_value)),
        "philips": (0x2001, "Philips Imaging DD 001", 0x03, struct.pack("<f", b_value)),
    }[vendor]
    dataset.private_block(group, creator, create=True).add_new(element, "UN", value)


def _groups(dataset, layout):
    items = {
        name: {each: dataset.get(each) for each in keywords if each in dataset} for name, keywords in layout.items()
    }
    return _item(**{name: [_item(**values)] for name, values in items.items() if values})


def _item(**values):
    item = Dataset()
    item.update(values)
    return item


def _decimals(values):
    return [format_number_as_ds(float(value)) for value in values]
