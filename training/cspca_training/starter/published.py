"""Reading the two published sets of PROSTATEx patches."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cspca.imaging.geometry import Floats, Mask

CHECKED_SLICE_MM = "3.0"
"""Thicker slices are from another scanner, whose ranks cannot be turned back into ADC."""
SMALLEST_GLAND_MM2 = 100
ZONE_MASK_PERIPHERAL = 1


@dataclass(frozen=True, kw_only=True, eq=False)
class FindingPatch:
    """A square crop around a radiologist's finding, 1.4 times as wide as its outline, with raw values.

    Attributes:
        zone: PZ, TZ, AS for the anterior stroma, SV for a seminal vesicle, or empty.
        t2w: At about 0.5 mm a pixel.
        adc: At about 2 mm a pixel, in 10⁻⁶ mm²/s.
    """

    key: str
    patient: str
    zone: str
    significant: bool
    t2w: Floats
    adc: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class WidePatch:
    """A 64 x 64 mm slice around a radiologist's finding.

    Attributes:
        adc: 32 x 32 at 2 mm, in 10⁻⁶ mm²/s.
        hbv_quantile: 32 x 32: each pixel's quantile among the nonzero high-b values of its volume, or 0.
        t2w_quantile: 32 x 32 at 0.5 mm, around the finding: each pixel's quantile in its volume.
        finding_mm: The finding's (y, x), from the middle of the patch.
        lesion: 64 x 64 at 1 mm, as are `gland` and `peripheral_zone`.
    """

    key: str
    patient: str
    adc: Floats
    hbv_quantile: Floats
    t2w_quantile: Floats | None
    finding_mm: Floats
    lesion: Mask
    gland: Mask
    peripheral_zone: Mask


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_finding_patches(data: Path) -> Iterator[FindingPatch]:
    with np.load(data / "finding_patches" / "patches.npz") as arrays:
        for row in read_rows(data / "finding_patches" / "index.csv"):
            yield FindingPatch(
                key=row["key"],
                patient=row["prostatex_id"],
                zone=row["zone"],
                significant=row["significant"] == "1",
                t2w=arrays[f"{row['key']}_t2w"].astype(np.float32),
                adc=arrays[f"{row['key']}_adc"].astype(np.float32),
            )


def read_wide_patches(data: Path) -> Iterator[WidePatch]:
    """The slices that show the gland at a known ADC scale, but for those whose significant finding has no outline."""
    folder = data / "wide_patches"
    quantiles, adc_values = np.loadtxt(folder / "adc_quantiles.csv", delimiter=",", skiprows=1, unpack=True)
    with np.load(folder / "patches.npz") as arrays:
        for row in read_rows(folder / "index.csv"):
            key = row["key"]
            if f"{key}_gland" not in arrays or row["slice_mm"] != CHECKED_SLICE_MM:
                continue
            lesion, gland = _at_1_mm(arrays[f"{key}_lesion"] > 0), _at_1_mm(arrays[f"{key}_gland"] > 0)
            if gland.sum() < SMALLEST_GLAND_MM2 or (row["significant"] == "1" and not lesion.any()):
                continue
            adc_quantile = _quantile_of_nonzero(arrays[f"{key}_adc"])
            finding_pixel = np.array([float(row["finding_row"]), float(row["finding_col"])])
            yield WidePatch(
                key=key,
                patient=row["prostatex_id"],
                adc=np.interp(adc_quantile, quantiles, adc_values) * (adc_quantile > 0),
                hbv_quantile=_quantile_of_nonzero(arrays[f"{key}_hbv"]),
                t2w_quantile=arrays.get(f"{key}_t2w"),
                finding_mm=2 * (finding_pixel - (len(adc_quantile) - 1) / 2),
                lesion=lesion,
                gland=gland,
                peripheral_zone=_at_1_mm(arrays[f"{key}_zones"] == ZONE_MASK_PERIPHERAL),
            )


def _quantile_of_nonzero(ranks: Floats) -> Floats:
    """Every patch shows some blanked background, so its lowest rank is that of zero."""
    zero = float(ranks.min())
    return (ranks - zero) / (1 - zero)


def _at_1_mm(mask: Mask) -> Mask:
    half = len(mask) // 2
    return np.asarray(mask.reshape(half, 2, half, 2).mean(axis=(1, 3)) >= 0.5)
