"""What a DICOM header or a converter's sidecar says about a slice."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from cspca.readers.discovery.files import InputFile

ROUNDING = 2e-3
ADC_MAPS = {"ADC", "ADC_UNSPECIFIED"}
OTHER_MAPS = {"EADC", "EXP", "FA", "TENSOR", "P", "PHASE", "PHASE MAP", "T2 MAP", "T2_MAP", "MIP", "PROJECTION IMAGE"}
NOT_SLICES = {"LOCALIZER", "MOSAIC", "SCREEN SAVE", "CSA REPORT"}
OTHER_BODY_PARTS = {"BRAIN", "BREAST", "CSPINE", "HEAD", "HEADNECK", "HEART", "KNEE", "LIVER", "NECK", "SHOULDER"}
FAT_SUPPRESSION = {
    *("FS", "IR", "WATER", "FAT", "FAT_AND_WATER", "W", "F", "OUT_OF_PHASE", "OUT_PHASE", "OPP_PHASE", "OP"),
    *("SFS", "WE", "DIXW", "DIXF", "SPAIR", "SPIR", "STIR"),
    *("FSA_GEMS", "FSI_GEMS", "FSL_GEMS", "FSP_GEMS", "FSS_GEMS", "FSR_GEMS"),
}
"""Codes for saturation, inversion recovery, water excitation, and Dixon's images other than the in-phase one."""


class Content(Enum):
    """What the image type says that the pixels are."""

    SIGNAL = auto()
    ADC = auto()
    OTHER = auto()


class Acquisition(Struct, frozen=True, kw_only=True, cache_hash=True):
    """What the frames of one stack have in common. Times are in milliseconds, and codes in upper case.

    Attributes:
        file_name: Of a converted volume.
        description: As it is written, for choosing series. It may name the patient, so it is never shown.
        shown_description: Without the patient's name, ID and birth date.
        started: The series' date and time, as text that sorts.
        technique: The codes of the scanning sequence and the scan options.
        b_value: In s/mm². None is unknown, which is not zero.
        pixel_spacing: Between columns, then between rows.
        slice_spacing: As the header states it. Only positions are used to place slices.
    """

    series_uid: str
    series_number: int | None = None
    file_name: str = ""
    description: str = ""
    shown_description: str = ""
    sequence_name: str = ""
    manufacturer: str = ""
    started: str = ""
    frame_of_reference: str = ""
    image_type: frozenset[str] = frozenset()
    technique: frozenset[str] = frozenset()
    body_part: str = ""
    sex: str = ""
    is_colour: bool = False
    echo_time: float | None = None
    repetition_time: float | None = None
    b_value: int | None = None
    columns: int
    rows: int
    pixel_spacing: tuple[float, ...]
    slice_spacing: float | None = None
    orientation: tuple[float, ...]

    @property
    def content(self) -> Content:
        if self.is_colour or self.image_type & OTHER_MAPS or self.image_type & NOT_SLICES:
            return Content.OTHER
        return Content.ADC if self.image_type & ADC_MAPS else Content.SIGNAL

    @property
    def is_original(self) -> bool:
        return "ORIGINAL" in self.image_type

    @property
    def is_echo_planar(self) -> bool:
        return "EP" in self.technique

    @property
    def is_fat_suppressed(self) -> bool:
        return bool((self.technique | self.image_type) & FAT_SUPPRESSION)

    @property
    def shows_no_prostate(self) -> bool:
        return self.sex == "F" or self.body_part in OTHER_BODY_PARTS

    def has_plane_of(self, other: "Acquisition") -> bool:
        """Whether the orientation and pixel spacing are the same, but for rounding."""
        values = zip(self.orientation + self.pixel_spacing, other.orientation + other.pixel_spacing, strict=True)
        return all(abs(ours - theirs) < ROUNDING for ours, theirs in values)


class Frame(Struct, frozen=True, kw_only=True, gc=False):
    """One slice.

    Attributes:
        index: Its place in a multi-frame file, or that of its volume in a 4D one.
        image_number: What a viewer shows as its number. A second copy of a slice keeps it.
        pixel_offset: Where a DICOM file's pixel data element starts, unless the file is deflated.
        pixel_options: What pydicom's decoder needs to know about that element.
    """

    acquisition: Acquisition
    file: InputFile
    index: int = 0
    instance_uid: str = ""
    image_number: int | None = None
    position: tuple[float, ...]
    slope: float = 1.0
    intercept: float = 0.0
    pixel_offset: int | None = None
    pixel_options: Mapping[str, Any] = {}
