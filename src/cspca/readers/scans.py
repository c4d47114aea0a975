"""Three scans to one checked exam."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.imaging.exam import Exam
from cspca.imaging.flags import ALLOW_DOUBTS
from cspca.imaging.geometry import Geometry
from cspca.imaging.scans import Scan
from cspca.readers.checks.plausibility import ADC_UNITS, Sample, adc_factor, hbv_doubts, pair_doubts
from cspca.readers.limits import EXTENTS_MM
from cspca.readers.volumes.images import as_volume, read_volume

ScanSource = str | os.PathLike[str] | sitk.Image
LEFT_OUT = "The high b-value scan was left out."


@dataclass(frozen=True)
class Volume:
    """A scan that has been read. `label` is what a refusal calls it, and `notes` say what was repaired."""

    label: str
    image: sitk.Image
    notes: tuple[str, ...] = ()


def read_exam(
    *,
    t2w: ScanSource,
    adc: ScanSource,
    hbv: ScanSource | None = None,
    clinical: Clinical | None = None,
    allow_doubts: bool = False,
) -> Exam:
    """Read and check an exam's scans, given as paths or images.

    Args:
        allow_doubts: Refuse only an unreadable T2 or ADC, and keep other reasons to distrust them in `Exam.doubts`.
    """
    if not isinstance(clinical, Clinical | None):
        raise InputError(f"clinical is a {type(clinical).__name__}: give cspca.Clinical(psa=..., prostate_volume=...).")
    _check_type(t2w, Scan.T2W)
    _check_type(adc, Scan.ADC)
    required = _read(t2w, Scan.T2W), _read(adc, Scan.ADC)
    optional, notes = None, []
    if hbv is not None:
        _check_type(hbv, Scan.HBV)
        try:
            optional = _read(hbv, Scan.HBV)
        except InputError as error:
            notes.append(f"{LEFT_OUT} {error}")
    return assemble_exam(*required, optional, clinical=clinical or Clinical(), allow_doubts=allow_doubts, notes=notes)


def assemble_exam(
    t2w: Volume,
    adc: Volume,
    hbv: Volume | None,
    *,
    clinical: Clinical,
    allow_doubts: bool = False,
    notes: Sequence[str] = (),
) -> Exam:
    """Check scans against each other and find the ADC's unit. Every exam, from any source, comes through here.

    A doubtful high b-value scan is left out, with a note. `notes` say why there is none, where one was meant.
    """
    grid = Geometry.of(t2w.image)
    _check_extent(grid, t2w.label)
    t2w_sample, adc_sample = (Sample.of(scan.image, label=scan.label, t2w=grid) for scan in (t2w, adc))
    doubts = tuple(pair_doubts(t2w_sample, adc_sample))
    if doubts and not allow_doubts:
        raise InputError(f"{doubts[0]} {ALLOW_DOUBTS}")

    notes = list(notes)
    if hbv:
        fault = next(hbv_doubts(Sample.of(hbv.image, label=hbv.label, t2w=grid), t2w=t2w_sample, adc=adc_sample), None)
        if fault:
            hbv = None
            notes.append(f"{LEFT_OUT} {fault}")
    elif not notes:
        notes.append("There is no high b-value scan.")
    volumes = {scan: volume for scan, volume in zip(Scan, (t2w, adc, hbv), strict=True) if volume}
    notes += [note for volume in volumes.values() for note in volume.notes]
    factor = adc_factor(adc_sample) if adc_sample.level else 1.0
    if factor != 1:
        notes.append(f"The ADC map is in {ADC_UNITS[factor]}, and was multiplied by {factor:,.0f}.")
    if clinical.psa is None and clinical.psa_density is None:
        notes.append("No PSA was given, so the likelihood rests on the scans alone.")
    return Exam(
        t2w=t2w.image,
        adc=adc.image,
        hbv=hbv.image if hbv else None,
        adc_factor=factor,
        clinical=clinical,
        sources={scan: volume.label for scan, volume in volumes.items()},
        notes=tuple(notes),
        doubts=doubts,
    )


def _check_type(source: object, scan: Scan) -> None:
    if not isinstance(source, str | os.PathLike | sitk.Image):
        raise InputError(
            f"{scan} is a {type(source).__name__}, which has no position or voxel size: give a file's path or a "
            "SimpleITK image. For an array, use SimpleITK.GetImageFromArray and set its spacing, origin and direction."
        )
    if not isinstance(source, sitk.Image) and Path(source).is_dir():
        raise InputError(f"{source} is a folder: give one volume file as {scan}, or use Detector.predict_folder.")


def _read(source: ScanSource, scan: Scan) -> Volume:
    if isinstance(source, sitk.Image):
        label = f"The image given as {scan}"
        return Volume(label, as_volume(source, label=label))
    return Volume(os.fspath(source), read_volume(Path(source).expanduser(), label=os.fspath(source)))


def _check_extent(t2w: Geometry, label: str) -> None:
    """The T2's extent sets the size of all later work, so no leniency applies to it."""
    extent = np.multiply(t2w.size, t2w.spacing)
    if extent.min() < EXTENTS_MM[0] or extent.max() > EXTENTS_MM[1]:
        raise InputError(
            f"{label} spans {' x '.join(f'{length:.4g}' for length in extent)} mm, outside the {EXTENTS_MM[0]} to "
            f"{EXTENTS_MM[1]} mm of a prostate scan: give the whole T2, with its voxel size in millimetres."
        )
