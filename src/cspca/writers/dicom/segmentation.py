"""A binary DICOM Segmentation: segment n is suspicious lesion n, and the last one is the whole gland."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import highdicom as hd
import numpy as np
from PIL import ImageColor
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from cspca import __version__
from cspca.imaging.geometry import Box, Region
from cspca.writers.dicom.series import Series, series_arguments
from cspca.writers.dicom.source import Source, plane_position
from cspca.writers.report.scene import GLAND, lesion_colour
from cspca.writers.result import DISCLAIMER, LesionResult, Result

if TYPE_CHECKING:
    from cspca.prediction import Prediction


@dataclass(frozen=True)
class Segment:
    """A lesion, or the gland if `lesion` is None."""

    number: int
    region: Region
    lesion: LesionResult | None = None

    @property
    def name(self) -> str:
        return f"Lesion {self.number}" if self.lesion else "Prostate"

    @property
    def kind(self) -> Code:
        return codes.SCT.Lesion if self.lesion else codes.SCT.Prostate


def segments_of(prediction: Prediction, result: Result) -> list[Segment]:
    lesions = [
        Segment(lesion.number, prediction.lesions[lesion.number - 1].region, lesion)
        for lesion in result.suspicious_lesions
    ]
    return [*lesions, Segment(len(lesions) + 1, prediction.gland)]


def segmentation(result: Result, source: Source, segments: Sequence[Segment]) -> hd.seg.Segmentation:
    slices = _slices_to_write(segments, source)
    masks = np.zeros((len(segments), len(slices), *source.geometry.shape[1:]), dtype=np.uint8)
    for mask, segment in zip(masks, segments, strict=True):
        for plane, z in zip(mask, slices, strict=True):
            plane[:] = segment.region.within(Box((z, 0, 0), (1, *plane.shape)))[0]
    dataset = hd.seg.Segmentation(
        source_images=source.instances,
        pixel_array=np.moveaxis(masks, 0, -1),
        plane_positions=[plane_position(source.geometry, z) for z in slices],
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[_description(segment, result, source) for segment in segments],
        manufacturer_model_name="cspca",
        device_serial_number=result.model.digest,
        content_label="CSPCA_RESEARCH",
        content_description=DISCLAIMER,
        content_qualification=hd.ContentQualificationValues.RESEARCH,
        **series_arguments(Series.SEGMENTATION, result, source),
    )
    for item in (*dataset.DimensionOrganizationSequence, *dataset.DimensionIndexSequence):
        item.DimensionOrganizationUID = source.uid("dimensions")  # highdicom draws a random one
    return dataset


def _slices_to_write(segments: Sequence[Segment], source: Source) -> list[int]:
    """Those that a segment reaches, or else any one.

    A slice that the reader filled in is left out. It has no image to refer to, highdicom would then refer to none at
    all, and OHIF, which places frames by these references, would load nothing.
    """
    boxes = [segment.region.box for segment in segments]
    reached = {z for box in boxes for z in range(box.start[0], box.stop[0])}
    return sorted(reached & source.slices) or [min(source.slices)]


def _description(segment: Segment, result: Result, source: Source) -> hd.seg.SegmentDescription:
    if segment.lesion:
        label, colour = f"{segment.name}, score {segment.lesion.score:.2f}", lesion_colour(segment.number)
        category = codes.SCT.MorphologicallyAbnormalStructure
    else:
        label, colour = segment.name if result.is_determined else "No prostate found: not a negative result", GLAND
        category = codes.SCT.AnatomicalStructure
    algorithm = hd.AlgorithmIdentificationSequence("cspca", codes.DCM.ArtificialIntelligence, __version__)
    return hd.seg.SegmentDescription(
        segment_number=segment.number,
        segment_label=label,
        segmented_property_category=category,
        segmented_property_type=segment.kind,
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=algorithm,
        tracking_id=segment.name,
        tracking_uid=source.uid(segment.name),
        display_color=hd.color.CIELabColor.from_rgb(*ImageColor.getrgb(colour)),
    )
