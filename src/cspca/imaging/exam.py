"""One patient's scans, read and checked."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk

from cspca.imaging.clinical import Clinical
from cspca.imaging.geometry import Geometry
from cspca.imaging.scans import Scan
from cspca.imaging.working import slice_axis


@dataclass(frozen=True, kw_only=True, repr=False)
class Exam:
    """Three-dimensional scalar scans, each on its own grid, in one patient space.

    Attributes:
        t2w: The axial T2 scan. Results are given on its grid.
        adc: The ADC map, in the units of its file.
        hbv: The high b-value scan, if there is one.
        adc_factor: What to multiply `adc` by to get 10⁻⁶ mm²/s.
        sources: The file or series that each scan came from, as a message names it.
        diffusion_shift_mm: How far the ADC and high-b scans were moved in patient space to line up with the T2.
        notes: What was missing or repaired.
        doubts: Reasons to distrust the scans. Reading leaves any only when told to allow them, and else refuses.
    """

    t2w: sitk.Image
    adc: sitk.Image
    hbv: sitk.Image | None = None
    adc_factor: float = 1.0
    clinical: Clinical = field(default_factory=Clinical)
    sources: Mapping[Scan, str] = field(default_factory=dict)
    diffusion_shift_mm: tuple[float, ...] | None = None
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()

    @property
    def scans(self) -> dict[Scan, sitk.Image]:
        """The scans that there are."""
        images = zip(Scan, (self.t2w, self.adc, self.hbv), strict=True)
        return {scan: image for scan, image in images if image is not None}

    def voxel_hash(self) -> str:
        """A hash of the T2's voxel values: of a checksum of each slice, in sorted order.

        It cannot be guessed without the scan, and is the same whatever the file's name, format or order of axes.
        """
        bits = sitk.GetArrayViewFromImage(self.t2w).astype(np.float32, copy=False).view(np.uint32)
        slices = np.moveaxis(bits, 2 - slice_axis(Geometry.of(self.t2w)), 0)
        checksums = np.sort(slices.sum(axis=(1, 2), dtype=np.uint64))
        return hashlib.sha256(checksums.astype("<u8").tobytes()).hexdigest()[:32]

    def __repr__(self) -> str:
        sizes = (f"{scan}={'x'.join(map(str, image.GetSize()))}" for scan, image in self.scans.items())
        return f"Exam({', '.join(sizes)})"
