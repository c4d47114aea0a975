"""Whole slices for training, each made of a wide patch and the exam that is bent to fit around it.

The ADC, high-b values and masks are the patch's. It has a T2 only in its middle 16 mm, so the rest is the host's,
darkened and brightened in step with the ADC. The scans do not depend on the lesion mask, so no seam gives it away.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, signal

from cspca.imaging.geometry import Floats, Mask
from cspca.imaging.scans import Scan
from cspca_training.starter.hosts import GraftedSlice, Host, mixed, sampled
from cspca_training.starter.published import WidePatch

PATCH_MM, PATCH_EDGE_MM = 64, 4
T2_RADIUS_MM, T2_EDGE_MM = 8.5, 3
SCALES = (0.85, 1.0, 1.2)
"""How much a host's slice may be enlarged before it is bent."""
DEMONS_STEPS, DEMONS_SMOOTHING_MM = 30, 2.5
TISSUE_ADC = (500, 2000)
T2_BY_ADC_POWER = 0.8
"""Within the gland, T2 signal is taken to follow ADC to this power."""
MOST_MASK_SHIFT_MM = 3
QUANTILES = 1 - np.geomspace(1, 1e-3, 200)


@dataclass(frozen=True, kw_only=True, eq=False)
class _Placement:
    """A host's slice, enlarged about its middle, and the first (y, x) of the patch in that."""

    host: Host
    z: int
    scale: float
    corner: tuple[int, int]
    mismatch: float


def usual_values(exams: Path, scan: Scan) -> Floats:
    """A scan's values at `QUANTILES`: the median shape of the exams' histograms, without their zeros."""
    curves = []
    for path in sorted(exams.glob(f"*/*_{scan}.mha")):
        voxels = sitk.GetArrayFromImage(sitk.ReadImage(path))
        values = voxels[voxels > 0]
        curves.append(np.quantile(values, QUANTILES) / np.percentile(values, 80))
    return np.asarray(np.median(curves, axis=0))


def graft_slice(patch: WidePatch, hosts: Sequence[Host], *, usual_t2w: Floats, usual_hbv: Floats) -> GraftedSlice:
    """The patch in whichever slice of the hosts has the most similar gland and zones."""
    anatomy = _anatomy(patch.gland, patch.peripheral_zone)
    choices = ((host, z, scale) for host in hosts for z, scale in product(_gland_slices(host), SCALES))
    placement = min((_best_placement(anatomy, *choice) for choice in choices), key=lambda one: one.mismatch)
    host, z, width = placement.host, placement.z, placement.host.gland.shape[-1]

    def in_slice(mask: Floats | Mask) -> Floats:
        margins = [(start, width - start - PATCH_MM) for start in placement.corner]
        return np.pad(mask.astype(np.float32), margins)

    offsets = np.indices((width, width)) - np.reshape(placement.corner, (2, 1, 1)) - (PATCH_MM - 1) / 2
    weight = np.clip((PATCH_MM / 2 - np.abs(offsets).max(axis=0)) / PATCH_EDGE_MM, 0, 1)
    sources = _bending(placement, in_slice(anatomy), weight)

    def bent(plane: Floats | Mask) -> Floats:
        return sampled(plane.astype(np.float32), sources, pixel_mm=1)

    gland = mixed(bent(host.gland[z]), in_slice(patch.gland), weight) >= 0.5
    zone = mixed(bent(host.peripheral_zone[z]), in_slice(patch.peripheral_zone), weight) >= 0.5
    host_t2w, host_adc, host_hbv = (bent(plane) for plane in host.exam.channels[:, z])

    adc = mixed(host_adc, sampled(patch.adc, offsets, pixel_mm=2), weight)
    hbv = sampled(np.interp(patch.hbv_quantile, QUANTILES, usual_hbv) * (patch.adc > 0), offsets, pixel_mm=2)
    hbv = mixed(host_hbv, hbv * _gain(hbv, host_hbv, gland & (weight > 0)), weight)
    t2w = _following_adc(host_t2w, host_adc, adc, gland)
    if patch.t2w_quantile is not None:
        real = np.interp(patch.t2w_quantile, QUANTILES, usual_t2w)
        t2w = _with_real_middle(t2w, real, offsets - patch.finding_mm.reshape(2, 1, 1))
    return GraftedSlice(
        host=host,
        z=z,
        scans=np.stack([t2w, adc, hbv]),
        lesion=_moved_onto_brightest(in_slice(patch.lesion) > 0, hbv),
        gland=gland,
        peripheral_zone=gland & zone,
    )


def _anatomy(gland: Mask, peripheral_zone: Mask) -> Floats:
    """What is matched: 0 outside the gland, 1 in the peripheral zone, and a little more further in."""
    return np.where(peripheral_zone, 1.0, 1.5) * gland


def _gland_slices(host: Host) -> list[int]:
    return np.flatnonzero(host.gland.any(axis=(1, 2))).tolist()


def _offsets(width: int) -> Floats:
    return np.indices((width, width)) - (width - 1) / 2


def _enlarged_anatomy(host: Host, z: int, scale: float) -> Floats:
    anatomy = _anatomy(host.gland[z], host.peripheral_zone[z])
    return sampled(anatomy, _offsets(len(anatomy)) / scale, pixel_mm=1)


def _best_placement(anatomy: Floats, host: Host, z: int, scale: float) -> _Placement:
    """Where in a slice the patch's anatomy differs least from the host's, by the sum of squares."""
    theirs = _enlarged_anatomy(host, z, scale)
    whole_patch = slice(PATCH_MM // 2, 1 - PATCH_MM // 2)
    squares = ndimage.uniform_filter(theirs**2, PATCH_MM)[whole_patch, whole_patch] * anatomy.size
    mismatch = squares - 2 * signal.correlate(theirs, anatomy.astype(np.float32), mode="valid", method="fft")
    y, x = np.unravel_index(mismatch.argmin(), mismatch.shape)
    return _Placement(host=host, z=z, scale=scale, corner=(int(y), int(x)), mismatch=float(mismatch.min()))


def _bending(placement: _Placement, anatomy: Floats, weight: Floats) -> Floats:
    """For each pixel, the offset in the host's slice that it shows once the host's anatomy is bent to the patch's."""
    theirs = _enlarged_anatomy(placement.host, placement.z, placement.scale)
    wanted, given = (
        sitk.GetImageFromArray(ndimage.gaussian_filter(plane, 1.5).astype(np.float32))
        for plane in (mixed(theirs, anatomy, weight), theirs)
    )
    demons = sitk.DiffeomorphicDemonsRegistrationFilter()
    demons.SetNumberOfIterations(DEMONS_STEPS)
    demons.SetStandardDeviations(DEMONS_SMOOTHING_MM)
    demons.SetMaximumUpdateStepLength(2)
    moves = np.moveaxis(sitk.GetArrayFromImage(demons.Execute(wanted, given)), -1, 0)[::-1]
    return np.asarray((_offsets(len(theirs)) + moves) / placement.scale)


def _gain(graft: Floats, host: Floats, where: Mask) -> float:
    """The factor that gives a graft the host's median there."""
    return float(np.median(host[where]) / np.median(graft[where]))


def _following_adc(t2w: Floats, host_adc: Floats, adc: Floats, gland: Mask) -> Floats:
    before, after = (ndimage.gaussian_filter(np.clip(plane, *TISSUE_ADC), 1) for plane in (host_adc, adc))
    inside = ndimage.gaussian_filter(gland.astype(np.float32), 1)
    return np.asarray(t2w * (after / before) ** (T2_BY_ADC_POWER * inside))


def _with_real_middle(t2w: Floats, real: Floats, offsets: Floats) -> Floats:
    """Blend in the patch's own T2, at the brightness that leaves no step along its rim."""
    weight = np.clip((T2_RADIUS_MM - np.hypot(*offsets)) / T2_EDGE_MM, 0, 1)
    graft = sampled(real, offsets, pixel_mm=0.5)
    rim = (weight > 0) & (weight < 1)
    return mixed(t2w, graft * _gain(graft, t2w, rim), weight)


def _moved_onto_brightest(lesion: Mask, hbv: Floats) -> Mask:
    """A lesion's mask where the high-b scan shows it. It was drawn on a T2 that may be misaligned, and is not here."""
    steps = range(-MOST_MASK_SHIFT_MM, MOST_MASK_SHIFT_MM + 1)
    shifts = (shift for shift in product(steps, steps) if np.hypot(*shift) <= MOST_MASK_SHIFT_MM)
    return max((np.roll(lesion, shift, axis=(0, 1)) for shift in shifts), key=lambda moved: hbv[moved].sum())
