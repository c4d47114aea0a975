"""Three scans to one checked exam."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.imaging.exam import Exam
from cspca.imaging.geometry import Geometry
from cspca.imaging.scans import Scan
from cspca.readers.checks.plausibility import ADC_UNITS, Sample, adc_factor, hbv_doubts, pair_doubts
from cspca.readers.limits import EXTENTS_MM
from cspca.readers.volumes.images import as_volume, read_volume

ScanSource = str | os.PathLike[str] | sitk.Image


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
    required = _read(t2w, Scan.T2W), _read(adc, Scan.ADC)
    try:
        optional, doubts = None if hbv is None else _read(hbv, Scan.HBV), []
    except InputError as error:
        optional, doubts = None, [str(error)]
    return assemble_exam(*required, optional, clinical=clinical or Clinical(), allow_doubts=allow_doubts, doubts=doubts)


def assemble_exam(
    t2w: Volume,
    adc: Volume,
    hbv: Volume | None,
    *,
    clinical: Clinical,
    allow_doubts: bool = False,
    doubts: Sequence[str] = (),
) -> Exam:
    """Check scans against each other and find the ADC's unit. Every exam, from any source, comes through here."""
    grid = Geometry.of(t2w.image)
    _check_extent(grid, t2w.label)
    t2w_sample, adc_sample = (Sample.of(scan.image, label=scan.label, t2w=grid) for scan in (t2w, adc))
    hbv_sample = Sample.of(hbv.image, label=hbv.label, t2w=grid) if hbv else None
    doubts = [*pair_doubts(t2w_sample, adc_sample, hbv=hbv_sample), *doubts]
    if hbv_sample and (found := list(hbv_doubts(hbv_sample, t2w=t2w_sample, adc=adc_sample))):
        hbv, doubts = None, doubts + found
    if doubts and not allow_doubts:
        raise InputError(doubts[0])
    factor = adc_factor(adc_sample) if adc_sample.level else 1.0
    notes = [note for scan in (t2w, adc, hbv) if scan for note in scan.notes]
    if factor != 1:
        notes.append(f"The ADC map is in {ADC_UNITS[factor]}, and was multiplied by {factor:,.0f}.")
    if not hbv:
        notes.append("There is no high b-value scan.")
    if clinical.psa is None and clinical.psa_density is None:
        notes.append("No PSA was given, so the likelihood rests on the scans alone.")
    return Exam(
        t2w=t2w.image,
        adc=adc.image,
        hbv=hbv.image if hbv else None,
        adc_factor=factor,
        clinical=clinical,
        sources={scan: volume.label for scan, volume in zip(Scan, (t2w, adc, hbv), strict=True) if volume},
        notes=tuple(notes),
        doubts=tuple(doubts),
    )


def label_of(source: ScanSource, scan: Scan) -> str:
    """What a refusal calls a scan that was given as a path or an image."""
    return f"The image given as {scan}" if isinstance(source, sitk.Image) else os.fspath(source)


def _read(source: ScanSource, scan: Scan) -> Volume:
    label = label_of(source, scan)
    return Volume(label, as_volume(source, label=label) if isinstance(source, sitk.Image) else read_volume(source))


def _check_extent(t2w: Geometry, label: str) -> None:
    """The T2's extent sets the size of all later work, so no leniency applies to it."""
    extent = np.multiply(t2w.size, t2w.spacing)
    if extent.min() < EXTENTS_MM[0] or extent.max() > EXTENTS_MM[1]:
        raise InputError(
            f"{label} spans {' x '.join(f'{length:.4g}' for length in extent)} mm, outside the {EXTENTS_MM[0]} to "
            f"{EXTENTS_MM[1]} mm of a prostate scan: give the whole T2, with its voxel size in millimetres."
        )
