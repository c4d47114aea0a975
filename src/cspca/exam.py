"""One patient's scans, read and checked."""

from dataclasses import dataclass, field

import SimpleITK as sitk

from cspca.clinical import Clinical


@dataclass(frozen=True, kw_only=True)
class Exam:
    """Three-dimensional scalar scans, each on its own grid, in one patient space.

    Attributes:
        t2w: The axial T2 scan. Results are given on its grid.
        adc: The ADC map, in the units of its file.
        hbv: The high b-value scan, if there is one.
        adc_factor: What to multiply `adc` by to get 10⁻⁶ mm²/s.
        notes: What was missing or repaired while reading.
        doubts: Reasons to distrust the scans. Only lenient reading leaves any; strict reading refuses instead.
    """

    t2w: sitk.Image
    adc: sitk.Image
    hbv: sitk.Image | None = None
    adc_factor: float = 1.0
    clinical: Clinical = field(default_factory=Clinical)
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
