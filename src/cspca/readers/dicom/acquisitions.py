"""How a frame was acquired, by its DICOM header."""

import re

from cspca.readers.dicom import b_values
from cspca.readers.dicom.headers import Header
from cspca.readers.series.acquisition import Acquisition

KEYWORDS = (
    *("SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "SeriesDate", "SeriesTime", "FrameOfReferenceUID"),
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "BodyPartExamined"),
    *("ImageType", "AcquisitionContrast", "ScanningSequence", "ScanOptions", "EchoTime", "RepetitionTime"),
    *("EchoPlanarPulseSequence", "InversionRecovery", "SpectrallySelectedSuppression", "SpectrallySelectedExcitation"),
    *("Rows", "Columns", "SamplesPerPixel", "PixelSpacing", "SpacingBetweenSlices", "ImageOrientationPatient"),
    *b_values.KEYWORDS,
)
"""The elements that are read here, outside an enhanced image's functional groups."""
SHORTEST_PERSONAL_WORD = 3


def acquisition_of(header: Header) -> Acquisition | None:
    """A frame's acquisition, or None if it is no slice with a size and an orientation."""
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
        description=header.text("SeriesDescription"),
        shown_description=_shown_description(header),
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


def _shown_description(header: Header) -> str:
    """The series' description as one line, without the patient's name, ID and birth date."""
    text = header.text("SeriesDescription")
    personal = [*re.split(r"[\^= ]", header.text("PatientName")), *map(header.text, ("PatientID", "PatientBirthDate"))]
    for word in personal:
        if len(word) >= SHORTEST_PERSONAL_WORD:
            text = re.sub(re.escape(word), "*", text, flags=re.IGNORECASE)
    return text if text.isprintable() else " ".join(re.findall(r"[\w*]+", text))
