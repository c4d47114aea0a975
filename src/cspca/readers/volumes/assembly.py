"""A case from volumes whose roles are given, by their names or by a manifest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cspca.errors import InputError
from cspca.imaging.scans import ChosenInput, Scan
from cspca.readers.cases import CaseSource
from cspca.readers.series.acquisition import Content
from cspca.readers.series.choice import choose_adc, with_hbv
from cspca.readers.series.kinds import WEIGHTED, Kind
from cspca.readers.series.study import Study
from cspca.readers.volumes.sidecars import Converted, companion, stored_stack
from cspca.readers.volumes.stored import VolumeFile

Roles = Mapping[Scan, Sequence[VolumeFile]]


def is_complete(files: Roles) -> bool:
    """Whether there is a T2, and an ADC or diffusion volumes to compute one from."""
    return Scan.T2W in files and (Scan.ADC in files or any(map(has_b_values, files.get(Scan.HBV, ()))))


def has_b_values(volume: VolumeFile) -> bool:
    return companion(volume.file, ".bval").exists()


def with_volumes(case: CaseSource, files: Roles, *, reason: str) -> CaseSource:
    """The case with its scans. A fault of the high b-value scan alone leaves that out."""
    for scan in (Scan.T2W, Scan.ADC):
        if scan in files:
            volume = _only(files[scan], scan)
            case = case.with_scan(scan, volume, ChosenInput(source=volume.label, reason=reason))
    if Scan.HBV not in files:
        return case
    try:
        volume = _only(files[Scan.HBV], Scan.HBV)
        if not has_b_values(volume):
            return case.with_scan(Scan.HBV, volume, ChosenInput(source=volume.label, reason=reason))
        converted = Converted(volume.file, {}, frozenset(["DIFFUSION"]))
        study = Study(case=case, stacks=converted.stacks(), stored=stored_stack)
    except InputError as error:
        if Scan.ADC not in files:
            raise
        return replace(case, hbv_fault=str(error))
    if Scan.ADC not in files:
        adc = choose_adc(study, None, t2w=None)
        case = case.with_scan(Scan.ADC, adc.stored, adc.record)
    return with_hbv(case, study, None, adc=None)


def _only(volumes: Sequence[VolumeFile], scan: Scan) -> VolumeFile:
    """The one volume in a role, which its sidecar must not contradict."""
    volume, *others = volumes
    if others:
        names = " and ".join(each.label for each in volumes)
        raise InputError(f"{names} could each be the {scan.noun}: keep only one.")
    converted = Converted.of(volume.file)
    if converted.fields and _is_contradicted(converted, scan):
        _, kind = converted.outline()
        raise InputError(f"{volume.label} {kind.value} by its sidecar, not the {scan.noun}: give the right volume.")
    return volume


def _is_contradicted(converted: Converted, scan: Scan) -> bool:
    acquisition, kind = converted.outline()
    if acquisition.content is not Content.SIGNAL:
        return not (scan is Scan.ADC and acquisition.content is Content.ADC)
    if scan is Scan.ADC:
        return bool(acquisition.image_type & WEIGHTED)
    if scan is Scan.T2W:
        return kind is Kind.DIFFUSION or (kind is Kind.OTHER_WEIGHTING and bool(acquisition.echo_time))
    return False
