"""A TID 1500 measurement report: one group for each segment of the SEG, and then what holds for the whole case.

3D Slicer pairs group n with segment n, takes its table's headings from the first group, and fills the other rows by
position. So every lesion has the same measurements, and the gland's only one, its volume, is their first.
"""

from collections.abc import Sequence
from typing import cast

import highdicom as hd
from highdicom import sr
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from cspca.imaging.sectors import Side
from cspca.writers.dicom import concepts
from cspca.writers.dicom.segmentation import Segment
from cspca.writers.dicom.series import Series, series_arguments
from cspca.writers.dicom.source import Source, stable_uid
from cspca.writers.report import wording
from cspca.writers.result import DISCLAIMER, Result

CONTAINS = sr.RelationshipTypeValues.CONTAINS
LATERALITIES = {Side.LEFT: codes.SCT.Left, Side.RIGHT: codes.SCT.Right}


def measurement_report(
    result: Result, source: Source, segments: Sequence[Segment], seg: hd.seg.Segmentation
) -> sr.ComprehensiveSR:
    """With no gland in view there is a warning, and no number that could pass for a negative."""
    device = sr.DeviceObserverIdentifyingAttributes(uid=stable_uid(result.model.digest), name=result.software)
    procedure = codes.SCT.MultiparametricMRIOfProstate
    items = [
        *sr.LanguageOfContentItemAndDescendants(sr.templates.DEFAULT_LANGUAGE),
        *sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        sr.CodeContentItem(codes.DCM.ProcedureReported, procedure, sr.RelationshipTypeValues.HAS_CONCEPT_MOD),
    ]
    if result.is_determined:
        groups = [_group(segment, result, source, seg) for segment in segments]
        items.append(_container(codes.DCM.ImagingMeasurements, groups))
        items.append(_container(codes.DCM.DerivedImagingMeasurements, _case_numbers(result)))
    items.append(_container(concepts.QUALITATIVE_EVALUATIONS, _case_texts(result)))
    report = sr.ContainerContentItem(codes.DCM.ImagingMeasurementReport, template_id="1500")
    report.ContentSequence = sr.ContentSequence(items)
    return sr.ComprehensiveSR(
        evidence=[*source.instances, seg],
        content=report,
        is_complete=True,
        coding_schemes=concepts.SCHEMES,
        **series_arguments(Series.MEASUREMENTS, result, source),
    )


def _group(segment: Segment, result: Result, source: Source, seg: hd.seg.Segmentation) -> sr.ContentItem:
    lesion = segment.lesion
    series = sr.SourceSeriesForSegmentation(source.instances[0].SeriesInstanceUID)
    (group,) = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(source.uid(segment.name), segment.name),
        referenced_segment=sr.ReferencedSegment(
            seg.SOPClassUID, seg.SOPInstanceUID, segment.number, source_series=series
        ),
        finding_type=segment.kind,
        finding_sites=[sr.FindingSite(codes.SCT.Prostate, LATERALITIES.get(lesion.side) if lesion else None)],
        measurements=_measurements(segment, result),
    )
    if lesion:
        group.ContentSequence.append(sr.TextContentItem(concepts.PLACE, wording.place(lesion), CONTAINS))
    return cast(sr.ContentItem, group)


def _measurements(segment: Segment, result: Result) -> list[sr.Measurement]:
    lesion = segment.lesion
    if lesion is None:
        return [sr.Measurement(codes.SCT.Volume, round(result.gland_volume_ml, 1), concepts.MILLILITRE)]
    measurements = [
        sr.Measurement(codes.SCT.Volume, round(lesion.volume_ml, 2), concepts.MILLILITRE),
        sr.Measurement(concepts.SCORE, round(lesion.score, 2), concepts.NO_UNITS),
        sr.Measurement(concepts.AXIAL_DIAMETER, round(lesion.axial_diameter_mm or 0), concepts.MILLIMETRE),
    ]
    measurements += [
        sr.Measurement(name, round(coordinate, 1), concepts.MILLIMETRE)
        for name, coordinate in zip(concepts.CENTROID, lesion.position_mm, strict=True)
    ]
    if lesion.lowest_adc:  # last, since a scanner may have blanked the map there
        measurements.append(sr.Measurement(concepts.LOWEST_ADC, round(lesion.lowest_adc, -1), concepts.ADC_UNIT))
    return measurements


def _case_numbers(result: Result) -> list[sr.ContentItem]:
    quantities = [
        (concepts.LIKELIHOOD, result.likelihood, concepts.NO_UNITS),
        (concepts.SUSPICIOUS_COUNT, len(result.suspicious_lesions), concepts.NO_UNITS),
        (concepts.PSA_DENSITY, result.psa_density, concepts.DENSITY_UNIT),
    ]
    return [
        sr.NumContentItem(name, round(value, 2), unit, relationship_type=CONTAINS)
        for name, value, unit in quantities
        if value is not None
    ]


def _case_texts(result: Result) -> list[sr.ContentItem]:
    texts = [(concepts.ANSWER, wording.answer(result))]
    texts += [(concepts.WARNING, flag) for flag in result.flags]
    texts += [
        (concepts.BASIS, wording.basis(result.threshold)),
        (concepts.LIKELIHOOD_KIND, result.likelihood_kind.value),
    ]
    texts += [(codes.DCM.Comment, DISCLAIMER), (codes.DCM.Comment, f"Model {result.model}")]
    return [sr.TextContentItem(name, text, CONTAINS) for name, text in texts]


def _container(name: Code, items: Sequence[sr.ContentItem]) -> sr.ContainerContentItem:
    container = sr.ContainerContentItem(name, relationship_type=CONTAINS)
    container.ContentSequence = sr.ContentSequence(items)
    return container
