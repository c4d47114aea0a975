"""What a DICOM header says about each of its frames."""

import re
from enum import Enum, auto
from math import prod
from typing import NamedTuple

from msgspec import Struct

from cspca.readers.dicom.elements import Elements
from cspca.readers.discovery.files import InputFile

GE_OFFSET = 10**9
SIEMENS_SEQUENCE = re.compile(r"ep_b(\d+)(t|#\d+)?$")
"""Such as `*ep_b800t`. Maps and calculated images have a range there, which is not their own b-value."""
OTHER_MAPS = {"EADC", "EXP", "FA", "TENSOR", "P", "PHASE", "PHASE MAP", "T2 MAP", "T2_MAP", "MIP", "PROJECTION IMAGE"}
OTHER_BODY_PARTS = {"BRAIN", "BREAST", "CSPINE", "HEAD", "HEADNECK", "HEART", "KNEE", "LIVER", "NECK", "SHOULDER"}
NOT_SLICES = {"LOCALIZER", "MOSAIC", "SCREEN SAVE", "CSA REPORT"}


class PrivateBValue(NamedTuple):
    manufacturer: str
    creator: bytes
    group: int
    element: int
    vr: str


SIEMENS = PrivateBValue("SIEMENS", b"SIEMENS MR HEADER", 0x0019, 0x0C, "IS")
GE = PrivateBValue("GE", b"GEMS_PARM_01", 0x0043, 0x39, "IS")
PHILIPS = PrivateBValue("PHILIPS", b"PHILIPS IMAGING DD 001", 0x2001, 0x03, "FL")


class Content(Enum):
    """What the image type says that the pixels are."""

    SIGNAL = auto()
    ADC = auto()
    OTHER = auto()


class Study(Struct, frozen=True, kw_only=True):
    uid: str
    patient_id: str
    accession_number: str


class Acquisition(Struct, frozen=True, kw_only=True, cache_hash=True):
    """What the frames of one stack have in common. Times are in milliseconds.

    Attributes:
        description: Without the patient's name, ID and birth date, should it have held them.
        started: The series' date and time, as text that sorts.
        no_prostate: The recorded sex or body part says that there is none in view.
        b_value: In s/mm². None is unknown, which is not zero.
        pixel_spacing: Between columns, then between rows.
        slice_spacing: As the header states it. Only positions are used to place slices.
    """

    study: Study
    series_uid: str
    series_number: int | None
    description: str
    started: str
    frame_of_reference: str
    image_type: frozenset[str]
    content: Content
    no_prostate: bool
    echo_planar: bool
    fat_suppressed: bool
    echo_time: float | None
    repetition_time: float | None
    b_value: int | None
    columns: int
    rows: int
    pixel_spacing: tuple[float, ...]
    slice_spacing: float | None
    orientation: tuple[float, ...]


class PlainPixels(Struct, frozen=True, gc=False):
    """Where a file's uncompressed 16-bit pixels lie, so that its header need not be parsed a second time."""

    span: range
    signed: bool
    unused_bits: int


class Frame(Struct, frozen=True, kw_only=True, gc=False):
    """One slice. `index` is its place in a multi-frame file."""

    acquisition: Acquisition
    file: InputFile
    plain: PlainPixels | None
    instance_uid: str
    index: int
    position: tuple[float, ...]
    slope: float
    intercept: float


def study_of(elements: Elements) -> Study:
    return Study(
        uid=elements.code("StudyInstanceUID"),
        patient_id=elements.text("PatientID"),
        accession_number=elements.text("AccessionNumber"),
    )


def frames_of(elements: Elements, file: InputFile, *, seen: dict[Acquisition, Acquisition]) -> list[Frame]:
    """The frames that are grey slices with a place in the patient. Equal acquisitions are shared through `seen`."""
    frames, plain = [], _plain_pixels(elements)
    for index, frame in enumerate(elements.frames()):
        position = frame.numbers("ImagePositionPatient")
        if len(position) == 3 and (acquisition := _acquisition(frame)):
            slope, intercept = _scaling(frame)
            frames.append(
                Frame(
                    acquisition=seen.setdefault(acquisition, acquisition),
                    file=file,
                    plain=plain,
                    instance_uid=frame.code("SOPInstanceUID"),
                    index=index,
                    position=position,
                    slope=slope,
                    intercept=intercept,
                )
            )
    return frames if len(frames) > 1 or (elements.number("NumberOfFrames") or 1) == 1 else []


def _scaling(frame: Elements) -> tuple[float, float]:
    """The slope and intercept of the stored values. Some Philips exports have them only as a real-world mapping."""
    slope, intercept = frame.number("RescaleSlope") or 1.0, frame.number("RescaleIntercept") or 0.0
    if (slope, intercept) != (1, 0):
        return slope, intercept
    return frame.number("RealWorldValueSlope") or 1.0, frame.number("RealWorldValueIntercept") or 0.0


def _plain_pixels(elements: Elements) -> PlainPixels | None:
    stored = elements.number("BitsStored") or 0
    pixels = prod(elements.number(keyword) or 1 for keyword in ("Rows", "Columns", "NumberOfFrames"))
    if not elements.pixel_bytes or len(elements.pixel_bytes) != 2 * pixels or not 8 < stored <= 16:
        return None
    return PlainPixels(elements.pixel_bytes, bool(elements.number("PixelRepresentation")), 16 - int(stored))


def _acquisition(frame: Elements) -> Acquisition | None:
    orientation, spacing = frame.numbers("ImageOrientationPatient"), frame.numbers("PixelSpacing")
    columns, rows = frame.number("Columns"), frame.number("Rows")
    if len(orientation) != 6 or len(spacing) != 2 or min(spacing) <= 0 or not columns or not rows:
        return None
    codes = frame.code("FrameType") or frame.code("ImageType")
    image_type = frozenset(f"{codes}\\{frame.code('AcquisitionContrast')}".upper().split("\\"))
    sequence = frame.code("ScanningSequence").split("\\")
    echo_planar = "EP" in sequence or frame.code("EchoPlanarPulseSequence") == "YES"
    number = frame.number("SeriesNumber")
    return Acquisition(
        study=study_of(frame),
        series_uid=frame.code("SeriesInstanceUID"),
        series_number=None if number is None else int(number),
        description=_description(frame),
        started=frame.code("SeriesDate") + frame.code("SeriesTime"),
        frame_of_reference=frame.code("FrameOfReferenceUID"),
        image_type=image_type,
        content=_content(image_type, samples=frame.number("SamplesPerPixel") or 1),
        no_prostate=frame.code("PatientSex") == "F" or frame.code("BodyPartExamined").upper() in OTHER_BODY_PARTS,
        echo_planar=echo_planar,
        fat_suppressed=_is_fat_suppressed(frame, sequence),
        echo_time=frame.number("EffectiveEchoTime") or frame.number("EchoTime"),
        repetition_time=frame.number("RepetitionTime"),
        b_value=_b_value(frame, may_be_diffusion=echo_planar or "DIFFUSION" in image_type or sequence == [""]),
        columns=int(columns),
        rows=int(rows),
        pixel_spacing=spacing[::-1],
        slice_spacing=frame.number("SpacingBetweenSlices"),
        orientation=orientation,
    )


def _content(image_type: frozenset[str], *, samples: float) -> Content:
    if samples > 1 or image_type & OTHER_MAPS or image_type & NOT_SLICES:
        return Content.OTHER
    return Content.ADC if image_type & {"ADC", "ADC_UNSPECIFIED"} else Content.SIGNAL


def _is_fat_suppressed(frame: Elements, sequence: list[str]) -> bool:
    classic = "IR" in sequence or "FS" in frame.code("ScanOptions").split("\\")
    return classic or frame.code("InversionRecovery") == "YES" or "FAT" in frame.code("SpectrallySelectedSuppression")


def _description(frame: Elements) -> str:
    text = frame.text("SeriesDescription")
    personal = (
        *re.split(r"[\^= ]", frame.text("PatientName")),
        frame.text("PatientID"),
        frame.code("PatientBirthDate"),
    )
    for word in personal:
        if len(word) > 2 and word.lower() in text.lower():
            text = re.sub(re.escape(word), "*", text, flags=re.IGNORECASE)
    return text if text.isprintable() else " ".join(re.findall(r"[\w*]+", text))


def _b_value(frame: Elements, *, may_be_diffusion: bool) -> int | None:
    """GE keeps other things in its element for other sequences, and Philips does not mark diffusion as echo-planar."""
    values = frame.numbers("DiffusionBValue") or _private(frame, SIEMENS) or _private(frame, PHILIPS)
    if not values and may_be_diffusion:
        values = _private(frame, GE)
    if not values and (named := SIEMENS_SEQUENCE.search(frame.code("SequenceName"))):
        values = (float(named[1]),)
    return round(values[0]) % GE_OFFSET if values and 0 <= values[0] < 10 * GE_OFFSET else None


def _private(frame: Elements, where: PrivateBValue) -> tuple[float, ...]:
    """A private element, in whichever block its creator has, or in the first if an anonymiser took the creator."""
    group = where.group << 16
    for block in range(0x10, 0x18):
        if (tag := group | block << 8 | where.element) in frame.raw:
            creator = frame.bytes_at(group | block).upper().strip(b"\0 ")
            by_make = not creator and frame.code("Manufacturer").upper().startswith(where.manufacturer)
            if creator == where.creator or by_make:
                return frame.numbers_at(tag, vr=where.vr)
    return ()
