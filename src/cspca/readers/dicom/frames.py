"""What a DICOM file says about its study and each of its frames."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from msgspec.structs import replace
from pydicom import FileDataset
from pydicom.pixels import as_pixel_options
from pydicom.uid import ImplicitVRLittleEndian

from cspca.readers.cases import Identity
from cspca.readers.dicom import acquisitions, b_values
from cspca.readers.dicom.acquisitions import acquisition_of
from cspca.readers.dicom.headers import SEQUENCES, Header, Parsed, read_header, tag_of
from cspca.readers.discovery.files import InputFile
from cspca.readers.series.acquisition import Frame

OF_STUDY = ("Modality", "StudyInstanceUID", "StudyDate", "AccessionNumber")
OF_PIXELS = ("BitsAllocated", "BitsStored", "PixelRepresentation", "PhotometricInterpretation", "NumberOfFrames")
OF_SCALING = ("RescaleSlope", "RescaleIntercept")
OF_IMAGE = ("SOPInstanceUID", "InstanceNumber", "ImagePositionPatient")
KEYWORDS = (*OF_STUDY, *acquisitions.KEYWORDS, *OF_PIXELS, *OF_SCALING, *OF_IMAGE, *SEQUENCES)
TAGS = [*(int(tag_of(keyword)) for keyword in KEYWORDS), *b_values.PRIVATE_TAGS]
IMAGE_TAGS = {int(tag_of(keyword)) for keyword in OF_IMAGE}
CHARACTER_SET = int(tag_of("SpecificCharacterSet"))
"""The one element that pydicom has already decoded, perhaps to a list."""
SEQUENCE_TAGS = {int(tag_of(keyword)) for keyword in SEQUENCES}


@dataclass(frozen=True)
class Image:
    """An MR file: whose it is, and its frames that are slices with a place in the patient."""

    identity: Identity
    frames: list[Frame]


@dataclass
class ImageReader:
    """Reads headers. Decoding values costs as much as parsing, so it is done once for the files that share them."""

    _alike: dict[object, Image] = field(default_factory=dict)

    def read(self, file: InputFile) -> Image | None:
        """The image in a file, or None if it holds no MR image. A damaged file may raise anything."""
        parsed = read_header(file, TAGS)
        if not parsed:
            return None
        key = _shared_values(parsed.dataset)
        if key in self._alike:
            alike = self._alike[key]
            frame = _placed(alike.frames[0], Header((parsed.dataset,)), file, parsed.pixel_offset)
            return Image(alike.identity, [frame] if frame else [])
        image = _image(parsed, file)
        if key and image and len(image.frames) == 1:
            self._alike[key] = image
        return image


def _shared_values(dataset: FileDataset) -> tuple[object, ...] | None:
    """The undecoded values that the files of one stack have in common, or None if sequences hold some of them."""
    values = {int(tag): element.value for tag, element in dataset.items()}
    if not SEQUENCE_TAGS.isdisjoint(values):
        return None
    for tag in IMAGE_TAGS:
        values.pop(tag, None)
    values[CHARACTER_SET] = str(values.get(CHARACTER_SET))
    return dataset.file_meta.get("TransferSyntaxUID"), *values.items()


def _image(parsed: Parsed, file: InputFile) -> Image | None:
    header = Header((parsed.dataset,))
    if header.text("Modality") != "MR":
        return None
    frame_headers = list(header.frames())
    if (header.number("NumberOfFrames") or 1) > len(frame_headers):
        return Image(_identity(header), [])
    options = _pixel_options(parsed.dataset)
    frames = []
    for index, each in enumerate(frame_headers):
        acquisition = acquisition_of(each)
        if acquisition:
            slope, intercept = _scaling(each)
            frame = Frame(
                acquisition=acquisition,
                file=file,
                index=index,
                position=(),
                slope=slope,
                intercept=intercept,
                pixel_options=options,
            )
            frames.append(_placed(frame, each, file, parsed.pixel_offset))
    return Image(_identity(header), [frame for frame in frames if frame])


def _placed(frame: Frame, header: Header, file: InputFile, pixel_offset: int | None) -> Frame | None:
    """A frame with what is one image's own, if that has a position."""
    position, number = header.numbers("ImagePositionPatient"), header.number("InstanceNumber")
    if len(position) != 3:
        return None
    return replace(
        frame,
        file=file,
        instance_uid=header.text("SOPInstanceUID"),
        image_number=None if number is None else int(number),
        position=position,
        pixel_offset=pixel_offset,
    )


def _pixel_options(dataset: FileDataset) -> dict[str, Any]:
    syntax = dataset.file_meta.get("TransferSyntaxUID", ImplicitVRLittleEndian)
    return as_pixel_options(dataset, transfer_syntax_uid=syntax)


def _identity(header: Header) -> Identity:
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


def _scaling(header: Header) -> tuple[float, float]:
    """The slope and intercept of the stored values. Some Philips exports have them only as a real-world mapping."""
    slope, intercept = header.number("RescaleSlope") or 1.0, header.number("RescaleIntercept") or 0.0
    if (slope, intercept) != (1, 0):
        return slope, intercept
    return header.number("RealWorldValueSlope") or 1.0, header.number("RealWorldValueIntercept") or 0.0
