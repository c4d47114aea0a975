"""Measure priors.json on real data: python -m cspca_training.simulation.fitting_priors DATA

DATA holds picai_labels/, finding_patches/ and exams.csv, whose patients are left out of every fit.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from sklearn.linear_model import LogisticRegression

from cspca.errors import InputError
from cspca.imaging.components import components
from cspca.imaging.geometry import Floats
from cspca.imaging.resampling import resample
from cspca.model.calibration import density_feature
from cspca.pipeline.measurements import BLANKED_ADC
from cspca.readers.tables.table import read_table
from cspca.readers.volumes.images import read_volume
from cspca.system.storage import write_json
from cspca_training.labels.labelling import CaseLabels, patient_of
from cspca_training.labels.masks import read_lesion_mask
from cspca_training.labels.picai_labels import read_picai_labels
from cspca_training.simulation.priors import PRIORS_FILE, Contrast, DensityModel, Normal, Priors, Shape, Zone

GLAND_T2 = 220
"""The patches have no gland mask. This is the gland's median raw T2 in seven negative exams of the same scanners."""


@dataclass(frozen=True, kw_only=True)
class _Lesion:
    peripheral: bool
    radius: float
    elongation: float
    height: float
    angle: float


@dataclass(frozen=True, kw_only=True)
class _Patch:
    peripheral: bool
    significant: bool
    adc: float
    t2: float
    t2_over_surroundings: float


def fit_priors(data: Path) -> Priors:
    held_out = read_table(data / "exams.csv", keys=["case"])
    patients = {patient_of(row.cells["case"]) for row in held_out}
    cases = [case for case in read_picai_labels(data / "picai_labels").values() if case.patient not in patients]
    lesions = [lesion for case in cases if case.positive for lesion in _lesions(case)]
    patches = list(_patches(data / "finding_patches", without={row.text("prostatex_id") for row in held_out}))

    def zone(*, peripheral: bool) -> Zone:
        own = [patch for patch in patches if patch.peripheral == peripheral]
        return Zone(
            shape=_shape([lesion for lesion in lesions if lesion.peripheral == peripheral]),
            significant=_contrast([patch for patch in own if patch.significant]),
            benign=_contrast([patch for patch in own if not patch.significant]),
        )

    return Priors(
        peripheral_share=_rounded(np.mean([lesion.peripheral for lesion in lesions])),
        peripheral=zone(peripheral=True),
        transition=zone(peripheral=False),
        psa_density=_density_model(cases),
    )


def _lesions(case: CaseLabels) -> Iterator[_Lesion]:
    if case.zone_mask is None:
        raise InputError(f"{case.lesion_mask} has no zone mask: give a complete picai_labels checkout.")
    mask, zones = read_lesion_mask(case), read_volume(case.zone_mask)
    spacing = np.array(mask.geometry.spacing[::-1])
    for lesion in components(mask.region):
        zone = resample(zones, mask.geometry.within(lesion.box), nearest=True)[lesion.mask]
        moments = np.cov((np.argwhere(lesion.mask) * spacing).T, bias=True) + np.diag(spacing**2 / 12)
        short, long = np.sqrt(np.linalg.eigvalsh(moments[1:, 1:]))
        yield _Lesion(
            peripheral=bool((zone == 1).sum() > (zone == 2).sum()),
            radius=np.cbrt(lesion.voxels * spacing.prod() * 3 / (4 * np.pi)),
            elongation=long / short,
            height=np.sqrt(moments[0, 0] / (long * short)),
            angle=np.arctan2(2 * moments[1, 2], moments[2, 2] - moments[1, 1]) / 2,
        )


def _patches(folder: Path, *, without: set[str | None]) -> Iterator[_Patch]:
    """A crop is only roughly centred and its finding is blurred with normal tissue, so take a low percentile."""
    crops = np.load(folder / "patches.npz")
    for row in read_table(folder / "index.csv", keys=["key"]):
        adc = _middle(crops[f"{row.text('key')}_adc"])
        is_in_gland = row.text("zone") in ("PZ", "TZ", "AS")
        if row.text("prostatex_id") in without or not is_in_gland or adc.max() <= BLANKED_ADC:
            continue
        t2 = ndimage.gaussian_filter(crops[f"{row.text('key')}_t2w"].astype(float), 1.5)
        core = float(np.percentile(_middle(t2), 25))
        yield _Patch(
            peripheral=row.text("zone") == "PZ",
            significant=row.text("significant") == "1",
            adc=float(np.percentile(adc[adc > BLANKED_ADC], 10)) / 1000,
            t2=core / GLAND_T2,
            t2_over_surroundings=core / float(np.percentile(t2, 75)),
        )


def _middle(crop: Floats) -> Floats:
    return crop[tuple(slice(length // 4, length - length // 4) for length in crop.shape)]


def _shape(lesions: Sequence[_Lesion]) -> Shape:
    return Shape(
        lesions=len(lesions),
        log_radius=_log_normal([lesion.radius for lesion in lesions]),
        log_elongation=_log_normal([lesion.elongation for lesion in lesions]),
        log_height=_log_normal([lesion.height for lesion in lesions]),
        angle_sd=_rounded(np.std([lesion.angle for lesion in lesions])),
    )


def _contrast(patches: Sequence[_Patch]) -> Contrast:
    """Raw T2 varies with each exam's gain, so its spread is that of the core over its own surroundings."""
    level = _log_normal([patch.t2 for patch in patches])
    spread = _log_normal([patch.t2_over_surroundings for patch in patches])
    adc = _log_normal([patch.adc for patch in patches])
    return Contrast(findings=len(patches), log_adc=adc, log_t2=Normal(level.mean, spread.sd))


def _density_model(cases: Sequence[CaseLabels]) -> DensityModel:
    features = [[density_feature(case.clinical.density)] for case in cases if case.clinical.density]
    positive = [case.positive for case in cases if case.clinical.density]
    fit = LogisticRegression(C=np.inf, tol=1e-8).fit(features, positive)
    return DensityModel(
        cases=len(features),
        slope=_rounded(fit.coef_[0, 0]),
        intercept=_rounded(fit.intercept_[0]),
        mean_log=_rounded(np.mean(features)),
    )


def _log_normal(values: ArrayLike) -> Normal:
    return Normal(_rounded(np.log(values).mean()), _rounded(np.log(values).std()))


def _rounded(value: float | np.floating) -> float:
    return round(float(value), 3)


if __name__ == "__main__":
    write_json(PRIORS_FILE, fit_priors(Path(sys.argv[1])))
