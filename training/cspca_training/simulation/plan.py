"""Which cases a simulated cohort holds. The plan is written as simulation.json before any of them is painted."""

import math
import random
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.system.storage import read_versioned
from cspca_training.labels.labelling import CaseLabels
from cspca_training.simulation.priors import PRIORS
from cspca_training.simulation.styles import Scanner

FORMAT_VERSION = 1
PLAN_NAME = "simulation.json"
MADE_UP_COUNT = 150
PICAI_POSITIVE_SHARE = 425 / 1500
LOG_DENSITY_SD = 0.65
MEDIAN_VOLUME_ML = 52


class SimulatedCase(Struct, frozen=True, kw_only=True):
    name: str
    positive: bool
    scanner: Scanner
    clinical: Clinical

    @property
    def patient(self) -> str:
        """Cases are named as in PI-CAI: `<patient>_<study>`."""
        return self.name.partition("_")[0]


class CohortPlan(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    note: str = "Simulated exams. No image here was taken of a patient."
    seed: int
    real_anatomy: bool
    cases: tuple[SimulatedCase, ...]

    @property
    def patients(self) -> set[str]:
        return {case.patient for case in self.cases}


def is_simulated(path: Path) -> bool:
    """Whether a file or folder lies in a cohort from `cspca simulate`, however it was reached."""
    return any((folder / PLAN_NAME).is_file() for folder in (path, *path.resolve().parents[:4]))


def read_plan(cohort: Path) -> CohortPlan:
    if not (cohort / PLAN_NAME).is_file():
        raise InputError(f"{cohort} is not a simulated cohort, as it has no {PLAN_NAME}: check the path.")
    return read_versioned(cohort / PLAN_NAME, CohortPlan, newest=FORMAT_VERSION, error=InputError)


def plan_real(
    labels: Mapping[str, CaseLabels],
    *,
    count: int | None,
    positive_share: float | None,
    scanners: Sequence[Scanner],
    seed: int,
    without: Collection[str],
) -> CohortPlan:
    """Choose among the cases that have masks and a diagnosis; by default all, or as many positives as they have."""
    usable = {
        name: case
        for name, case in labels.items()
        if case.lesion_mask and case.zone_mask and case.positive is not None and case.patient not in without
    }
    if not usable:
        raise InputError("No case is left that has a lesion mask, a zone mask and a marksheet row: check --labels.")
    generator = random.Random(seed)
    positives, negatives = ([name for name in usable if usable[name].positive is kind] for kind in (True, False))
    count = count or len(usable)
    wanted = round(count * (len(positives) / len(usable) if positive_share is None else positive_share))
    if wanted > len(positives) or count - wanted > len(negatives):
        raise InputError(
            f"{wanted} positive and {count - wanted} negative cases were asked for, but the labels have "
            f"{len(positives)} and {len(negatives)} to give: lower --count, or change --positives."
        )
    names = sorted(generator.sample(positives, wanted) + generator.sample(negatives, count - wanted))
    cases = [
        SimulatedCase(name=name, positive=name in positives, scanner=generator.choice(scanners), clinical=case.clinical)
        for name, case in zip(names, map(usable.__getitem__, names), strict=True)
    ]
    return CohortPlan(seed=seed, real_anatomy=True, cases=tuple(cases))


def plan_made_up(
    *, count: int | None, positive_share: float | None, scanners: Sequence[Scanner], seed: int, without: Collection[str]
) -> CohortPlan:
    """Invent patients. Their numbers have nine digits, so they are never taken for PI-CAI's."""
    generator = random.Random(seed)
    count = count or MADE_UP_COUNT
    wanted = round(count * (PICAI_POSITIVE_SHARE if positive_share is None else positive_share))
    numbers = map(str, generator.sample(range(10**8, 10**9), count + len(without)))
    cases = [
        SimulatedCase(
            name=f"{patient}_1",
            positive=index < wanted,
            scanner=generator.choice(scanners),
            clinical=_draw_clinical(generator, positive=index < wanted),
        )
        for index, patient in enumerate([number for number in numbers if number not in without][:count])
    ]
    return CohortPlan(seed=seed, real_anatomy=False, cases=tuple(sorted(cases, key=lambda case: case.name)))


def _draw_clinical(generator: random.Random, *, positive: bool) -> Clinical:
    """Two log-normal densities whose means lie slope · variance apart have the fitted logistic slope."""
    apart = PRIORS.psa_density.slope * LOG_DENSITY_SD**2
    mean = PRIORS.psa_density.mean_log + apart * (positive - PICAI_POSITIVE_SHARE)
    density = generator.lognormvariate(mean, LOG_DENSITY_SD)
    volume = round(min(max(generator.lognormvariate(math.log(MEDIAN_VOLUME_ML), 0.4), 20.0), 120.0), 0)
    return Clinical(psa=round(density * volume, 1), psa_density=round(density, 2), prostate_volume=volume)
