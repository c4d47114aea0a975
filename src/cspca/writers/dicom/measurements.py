"""A TID 1500 measurement report: a group for the case, then one for each segment of the SEG."""

import highdicom as hd
from highdicom import sr
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from cspca import __version__
from cspca.writers.dicom import concepts
from cspca.writers.dicom.segmentation import SERIES_NUMBER, series_description
from cspca.writers.dicom.source import Source, stable_uid
from cspca.writers.result import DISCLAIMER, LesionResult, Result

SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}


def measurement_report(result: Result, source: Source, seg: hd.seg.Segmentation) -> sr.ComprehensiveSR:
    groups = [_lesion_group(lesion, source, seg) for lesion in result.lesions]
    if result.is_determined:
        volume = sr.Measurement(codes.SCT.Volume, result.gland_volume_ml, concepts.MILLILITRE)
        groups.append(_segment_group(len(result.lesions) + 1, source, seg, [volume]))
    device = sr.DeviceObserverIdentifyingAttributes(uid=stable_uid(result.model.digest), name=result.software)
    report = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=codes.SCT.MultiparametricMRIOfProstate,
        imaging_measurements=[_case_group(result, source), *groups],
    )
    return sr.ComprehensiveSR(
        evidence=[*source.instances, seg],
        content=report,
        series_instance_uid=source.uid("SR series"),
        series_number=SERIES_NUMBER + 1,
        series_description=series_description("measurements", result),
        sop_instance_uid=source.uid("SR"),
        instance_number=1,
        manufacturer="cspca",
        software_versions=__version__,
        is_complete=True,
        coding_schemes=concepts.SCHEMES,
    )


def _case_group(result: Result, source: Source) -> sr.MeasurementsAndQualitativeEvaluations:
    """With no gland in view there is a warning, and no number that could pass for a negative."""
    numbers = [
        sr.Measurement(concepts.LIKELIHOOD, result.likelihood or 0.0, concepts.NO_UNITS),
        sr.Measurement(concepts.LESION_COUNT, len(result.lesions), concepts.NO_UNITS),
    ]
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(source.uid("Case"), "Case"),
        measurements=numbers if result.is_determined else None,
    )
    texts = [(concepts.LIKELIHOOD_KIND, result.likelihood_kind.value)]
    texts += [(concepts.WARNING, flag) for flag in result.flags]
    texts += [(codes.DCM.Comment, DISCLAIMER), (codes.DCM.Comment, f"Model {result.model}")]
    for name, text in texts:
        group[0].ContentSequence.append(sr.TextContentItem(name, text, sr.RelationshipTypeValues.CONTAINS))
    return group


def _lesion_group(
    lesion: LesionResult, source: Source, seg: hd.seg.Segmentation
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    measurements = [
        sr.Measurement(concepts.SCORE, lesion.score, concepts.NO_UNITS),
        sr.Measurement(concepts.DISAGREEMENT, lesion.disagreement, concepts.NO_UNITS),
        sr.Measurement(codes.SCT.Volume, lesion.volume_ml, concepts.MILLILITRE),
        sr.Measurement(concepts.LONGEST_DIAMETER, lesion.longest_diameter_mm, concepts.MILLIMETRE),
        sr.Measurement(
            codes.DCM.ApparentDiffusionCoefficient, lesion.mean_adc, concepts.ADC_UNIT, derivation=codes.SCT.Mean
        ),
    ]
    measurements += [
        sr.Measurement(name, coordinate, concepts.MILLIMETRE)
        for name, coordinate in zip(concepts.POSITION, lesion.position_mm, strict=True)
    ]
    return _segment_group(lesion.number, source, seg, measurements, side=SIDES.get(lesion.side))


def _segment_group(
    number: int, source: Source, seg: hd.seg.Segmentation, measurements: list[sr.Measurement], side: Code | None = None
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    segment = seg.get_segment_description(number)
    series = sr.SourceSeriesForSegmentation(source.instances[0].SeriesInstanceUID)
    return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(segment.tracking_uid, segment.tracking_id),
        referenced_segment=sr.ReferencedSegment(seg.SOPClassUID, seg.SOPInstanceUID, number, source_series=series),
        finding_type=segment.segmented_property_type,
        finding_sites=[sr.FindingSite(codes.SCT.Prostate, laterality=side)],
        measurements=measurements,
    )
