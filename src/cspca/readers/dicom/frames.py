"""What a DICOM file says about its study and each of its frames."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

from pydicom import Dataset

from cspca.readers.cases import Identity
from cspca.readers.dicom import b_values
from cspca.readers.dicom.headers import SEQUENCES, Header, read_header, tag_of
from cspca.readers.discovery.files import InputFile
from cspca.readers.series.acquisition import Acquisition, Frame

OF_SERIES = (
    *("Modality", "StudyInstanceUID", "StudyDate", "AccessionNumber"),
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "BodyPartExamined"),
    *("SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "SeriesDate", "SeriesTime", "FrameOfReferenceUID"),
    *("ImageType", "AcquisitionContrast", "ScanningSequence", "ScanOptions", "EchoTime", "RepetitionTime"),
    *("EchoPlanarPulseSequence", "InversionRecovery", "SpectrallySelectedSuppression", "SpectrallySelectedExcitation"),
    *("Rows", "Columns", "SamplesPerPixel", "PixelSpacing", "SpacingBetweenSlices", "ImageOrientationPatient"),
    *("NumberOfFrames", "RescaleSlope", "RescaleIntercept"),
    *b_values.KEYWORDS,
)
OF_IMAGE = ("SOPInstanceUID", "InstanceNumber", "ImagePositionPatient")
TAGS = [*(int(tag_of(keyword)) for keyword in (*OF_SERIES, *OF_IMAGE, *SEQUENCES)), *b_values.PRIVATE_TAGS]
IMAGE_TAGS = {int(tag_of(keyword)) for keyword in OF_IMAGE}
SHORTEST_PERSONAL_WORD = 3


@dataclass(frozen=True)
class Layout:
    """All that a frame's header says but its number and position. `acquisition` is None for what is no slice."""

    acquisition: Acquisition | None
    slope: float
    intercept: float


@dataclass(frozen=True)
class Image:
    """An MR file: whose it is, and its frames that are slices with a place in the patient."""

    identity: Identity
    frames: list[Frame]


@dataclass
class ImageReader:
    """Reads headers. Decoding values costs as much as parsing, so it is done once for the files that share them."""

    _decoded: dict[object, tuple[Identity | None, Layout]] = field(default_factory=dict)

    def read(self, file: InputFile) -> Image | None:
        """The image in a file, or None if it holds no MR image. A damaged file may raise anything."""
        dataset = read_header(file, TAGS)
        if dataset is None:
            return None
        key = _shared_values(dataset)
        header = Header((dataset,))
        frame_headers = list(header.frames())
        if key not in self._decoded:
            self._decoded[key] = _identity(header), _layout(frame_headers[0], frames=len(frame_headers))
        identity, first = self._decoded[key]
        if not identity:
            return None
        is_classic = len(frame_headers[0].datasets) == 1
        layouts = [first] if is_classic else [_layout(each, frames=len(frame_headers)) for each in frame_headers]
        frames = (_frame(file, index, *each) for index, each in enumerate(zip(frame_headers, layouts, strict=True)))
        return Image(identity, [frame for frame in frames if frame])


def _shared_values(dataset: Dataset) -> tuple[object, ...]:
    """The undecoded values that the files of one stack have in common."""
    elements = ((int(tag), element.value) for tag, element in dataset.items())
    return tuple((tag, value) for tag, value in elements if isinstance(value, bytes) and tag not in IMAGE_TAGS)


def _identity(header: Header) -> Identity | None:
    if header.text("Modality") != "MR":
        return None
    family, _, given = header.text("PatientName").partition("=")[0].partition("^")
    study_date = ""
    with suppress(ValueError):
        study_date = date.fromisoformat(header.text("StudyDate").replace(".", "")).isoformat()
    return Identity(
        patient_id=header.text("PatientID"),
        patient_name=", ".join(filter(None, (family, " ".join(given.replace("^", " ").split())))),
        accession_number=header.text("AccessionNumber"),
        study_uid=header.text("StudyInstanceUID"),
        study_date=study_date,
        path="",
    )


def _frame(file: InputFile, index: int, header: Header, layout: Layout) -> Frame | None:
    position = header.numbers("ImagePositionPatient")
    if len(position) != 3 or not layout.acquisition:
        return None
    number = header.number("InstanceNumber")
    return Frame(
        acquisition=layout.acquisition,
        file=file,
        index=index,
        instance_uid=header.text("SOPInstanceUID"),
        image_number=None if number is None else int(number),
        position=position,
        slope=layout.slope,
        intercept=layout.intercept,
    )


def _layout(header: Header, *, frames: int) -> Layout:
    """Some Philips exports have the slope and intercept only as a real-world value mapping."""
    slope, intercept = header.number("RescaleSlope") or 1.0, header.number("RescaleIntercept") or 0.0
    if (slope, intercept) == (1, 0):
        slope, intercept = header.number("RealWorldValueSlope") or 1.0, header.number("RealWorldValueIntercept") or 0.0
    has_every_position = (header.number("NumberOfFrames") or 1) <= frames
    return Layout(_acquisition(header) if has_every_position else None, slope, intercept)


def _acquisition(header: Header) -> Acquisition | None:
    orientation, spacing = header.numbers("ImageOrientationPatient"), header.numbers("PixelSpacing")
    columns, rows = header.number("Columns"), header.number("Rows")
    if len(orientation) != 6 or len(spacing) != 2 or min(spacing) <= 0 or not columns or not rows:
        return None
    image_type = (header.codes("FrameType") or header.codes("ImageType")) | header.codes("AcquisitionContrast")
    technique = _technique(header)
    may_be_diffusion = "EP" in technique or "DIFFUSION" in image_type or not header.codes("ScanningSequence")
    number = header.number("SeriesNumber")
    return Acquisition(
        series_uid=header.text("SeriesInstanceUID"),
        series_number=None if number is None else int(number),
        description=_description(header),
        sequence_name=header.text("SequenceName"),
        manufacturer=header.text("Manufacturer").upper(),
        started=header.text("SeriesDate") + header.text("SeriesTime"),
        frame_of_reference=header.text("FrameOfReferenceUID"),
        image_type=image_type,
        technique=technique,
        body_part=header.text("BodyPartExamined").upper(),
        sex=header.text("PatientSex"),
        is_colour=(header.number("SamplesPerPixel") or 1) > 1,
        echo_time=header.number("EffectiveEchoTime") or header.number("EchoTime"),
        repetition_time=header.number("RepetitionTime"),
        b_value=b_values.read_b_value(header, may_be_diffusion=may_be_diffusion),
        columns=int(columns),
        rows=int(rows),
        pixel_spacing=spacing[::-1],
        slice_spacing=header.number("SpacingBetweenSlices"),
        orientation=orientation,
    )


def _technique(header: Header) -> frozenset[str]:
    """A classic image's codes, with what an enhanced one says in other elements."""
    enhanced = {
        "EP": header.text("EchoPlanarPulseSequence") == "YES",
        "IR": header.text("InversionRecovery") == "YES",
        "FS": "FAT" in header.text("SpectrallySelectedSuppression"),
        "WE": header.text("SpectrallySelectedExcitation") == "WATER",
    }
    return header.codes("ScanningSequence", "ScanOptions") | {code for code, used in enhanced.items() if used}


def _description(header: Header) -> str:
    """The series' description as one line, without the patient's name, ID and birth date."""
    text = header.text("SeriesDescription")
    personal = [*re.split(r"[\^= ]", header.text("PatientName")), *map(header.text, ("PatientID", "PatientBirthDate"))]
    for word in personal:
        if len(word) >= SHORTEST_PERSONAL_WORD:
            text = re.sub(re.escape(word), "*", text, flags=re.IGNORECASE)
    return text if text.isprintable() else " ".join(re.findall(r"[\w*]+", text))
