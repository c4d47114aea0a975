"""A binary DICOM Segmentation: segment n is lesion n, and the last one is the whole gland."""

from __future__ import annotations

from typing import TYPE_CHECKING

import highdicom as hd
import numpy as np
from PIL import ImageColor
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from cspca import __version__
from cspca.imaging.geometry import Box
from cspca.writers.dicom.source import Source, plane_position
from cspca.writers.report.scene import GLAND, lesion_colour
from cspca.writers.result import DISCLAIMER, Result

if TYPE_CHECKING:
    from cspca.prediction import Prediction

SERIES_NUMBER = 9001


def segmentation(prediction: Prediction, result: Result, source: Source) -> hd.seg.Segmentation:
    regions = [*(lesion.region for lesion in prediction.lesions), prediction.gland]
    spans = [region.box for region in regions if region.voxels] or [Box((0, 0, 0), (1, 1, 1))]
    slices = range(min(box.start[0] for box in spans), max(box.stop[0] for box in spans))
    masks = np.zeros((len(regions), len(slices), *source.geometry.shape[1:]), dtype=np.uint8)
    for mask, region in zip(masks, regions, strict=True):
        mask[region.box.shifted((-slices.start, 0, 0)).slices] = region.mask
    dataset = hd.seg.Segmentation(
        source_images=source.instances,
        pixel_array=np.moveaxis(masks, 0, -1),
        plane_positions=[plane_position(source.geometry, z) for z in slices],
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=_segments(result, source),
        series_instance_uid=source.uid("SEG series"),
        series_number=SERIES_NUMBER,
        series_description=series_description("segmentation", result),
        sop_instance_uid=source.uid("SEG"),
        instance_number=1,
        manufacturer="cspca",
        manufacturer_model_name="cspca",
        software_versions=__version__,
        device_serial_number=result.model.digest,
        content_label="CSPCA_RESEARCH",
        content_description=DISCLAIMER,
        content_qualification=hd.ContentQualificationValues.RESEARCH,
    )
    for item in (*dataset.DimensionOrganizationSequence, *dataset.DimensionIndexSequence):
        item.DimensionOrganizationUID = source.uid("dimensions")  # highdicom draws a random one
    return dataset


def series_description(kind: str, result: Result) -> str:
    """What a viewer's list of series shows, so it carries any reason for distrust."""
    caveat = ": CHECK SCANS" if result.flags else ""
    return f"cspca {kind} (RESEARCH ONLY){caveat if result.is_determined else ': NO PROSTATE FOUND'}"


def _segments(result: Result, source: Source) -> list[hd.seg.SegmentDescription]:
    algorithm = hd.AlgorithmIdentificationSequence("cspca", codes.DCM.ArtificialIntelligence, __version__)

    def segment(number: int, name: str, label: str, kind: Code, colour: str) -> hd.seg.SegmentDescription:
        is_gland = kind == codes.SCT.Prostate
        return hd.seg.SegmentDescription(
            segment_number=number,
            segment_label=label,
            segmented_property_category=(
                codes.SCT.AnatomicalStructure if is_gland else codes.SCT.MorphologicallyAbnormalStructure
            ),
            segmented_property_type=kind,
            algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
            algorithm_identification=algorithm,
            tracking_id=name,
            tracking_uid=source.uid(name),
            display_color=hd.color.CIELabColor.from_rgb(*ImageColor.getrgb(colour)),
        )

    lesions = [
        segment(n, f"Lesion {n}", f"Lesion {n}, score {lesion.score:.2f}", codes.SCT.Lesion, lesion_colour(n))
        for n, lesion in enumerate(result.lesions, 1)
    ]
    label = "Prostate" if result.is_determined else "No prostate found: not a negative result"
    return [*lesions, segment(len(lesions) + 1, "Prostate", label, codes.SCT.Prostate, GLAND)]
