"""What makes each of the three objects a series of its own."""

from enum import IntEnum
from typing import TypedDict

from cspca import __version__
from cspca.writers.dicom.source import Source
from cspca.writers.result import Result


class Series(IntEnum):
    """By series number."""

    SEGMENTATION = 9001
    MEASUREMENTS = 9002
    PICTURE = 9003


class SeriesArguments(TypedDict):
    """As highdicom's classes take them."""

    series_instance_uid: str
    series_number: int
    series_description: str
    sop_instance_uid: str
    instance_number: int
    manufacturer: str
    software_versions: str


def series_arguments(series: Series, result: Result, source: Source) -> SeriesArguments:
    return SeriesArguments(
        series_instance_uid=source.uid(f"{series.name} series"),
        series_number=series.value,
        series_description=f"cspca {series.name.lower()} (RESEARCH ONLY){_caveat(result)}",
        sop_instance_uid=source.uid(series.name),
        instance_number=1,
        manufacturer="cspca",
        software_versions=__version__,
    )


def _caveat(result: Result) -> str:
    """The description is all that a viewer's list of series shows, so it carries any reason for distrust."""
    if not result.is_determined:
        return ": NO PROSTATE FOUND"
    return ": CHECK SCANS" if result.flags else ""
