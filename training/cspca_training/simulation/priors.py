"""Statistics of real lesions, which `fitting_priors` measures and priors.json holds."""

from pathlib import Path

import msgspec
from msgspec import Struct

PRIORS_FILE = Path(__file__).with_name("priors.json")


class Normal(Struct, frozen=True):
    mean: float
    sd: float


class Shape(Struct, frozen=True, kw_only=True):
    """Lesions of one zone, as the ellipsoids that have their volumes and the proportions of their second moments.

    Attributes:
        log_radius: Of the sphere of equal volume, in mm.
        log_elongation: The long axis in the slice over the short one.
        log_height: The axis across slices over the geometric mean of the other two.
        angle_sd: How far the long axis turns from left-right, in radians.
    """

    lesions: int
    log_radius: Normal
    log_elongation: Normal
    log_height: Normal
    angle_sd: float


class Contrast(Struct, frozen=True, kw_only=True):
    """The cores of one kind of finding.

    Attributes:
        log_adc: In 10⁻³ mm²/s.
        log_t2: Over the median T2 of the gland.
    """

    findings: int
    log_adc: Normal
    log_t2: Normal


class Zone(Struct, frozen=True, kw_only=True):
    shape: Shape
    significant: Contrast
    benign: Contrast


class DensityModel(Struct, frozen=True, kw_only=True):
    """P(csPCa) = sigmoid(intercept + slope · `density_feature`), and that feature's mean."""

    cases: int
    slope: float
    intercept: float
    mean_log: float


class Priors(Struct, frozen=True, kw_only=True):
    """`transition` is all of the gland that is not peripheral zone, the anterior stroma included."""

    peripheral_share: float
    peripheral: Zone
    transition: Zone
    psa_density: DensityModel


PRIORS = msgspec.json.decode(PRIORS_FILE.read_bytes(), type=Priors)
