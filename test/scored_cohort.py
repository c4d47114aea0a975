"""Small prepared data sets of cuboid lesions, and predictions for them whose scores are known."""

import numpy as np

from cspca.imaging.geometry import Box, Geometry, Region
from cspca.imaging.lesion import Lesion
from cspca.imaging.sectors import Side
from cspca.imaging.working import WorkingExam
from cspca.model.calibration import Calibration, LikelihoodKind
from cspca.model.extraction import Extraction
from cspca.model.manifest import Manifest, Member, Provenance, patient_hash
from cspca.model.view import View
from cspca.prediction import Prediction
from cspca.system.storage import write_json
from cspca_training.dataset import (
    INDEX_NAME,
    Annotation,
    Case,
    Dataset,
    GlandSource,
    Index,
    Labels,
    Truth,
    case_folder,
    write_case_arrays,
)

GRID = Geometry((104, 104, 8), (1.0, 1.0, 3.0), (-50.0, -40.0, 7.0), (1, 0, 0, 0, 0.96, -0.28, 0, 0.28, 0.96))


def cuboid(start, shape):
    return Region(Box(start, shape), np.ones(shape, dtype=bool))


NOTHING = cuboid((0, 0, 0), (0, 0, 0))
GLAND = cuboid((1, 30, 30), (6, 44, 44))
LESION = cuboid((2, 36, 36), (3, 10, 12))
ELSEWHERE = cuboid((3, 60, 60), (2, 6, 6))


def write_dataset(folder, *, first=1, count=4, simulated=False, positive=Annotation.MASK):
    """Cases `<n>_<n>` in two folds. The first, third and so on have `LESION`."""
    cases, rng = [], np.random.default_rng(first)
    for place, number in enumerate(range(first, first + count)):
        lesion = NOTHING if place % 2 else LESION
        case = Case(
            name=f"{number}_{number}",
            patient=str(number),
            fold=place // 2 % 2,
            annotation=positive if lesion.voxels else Annotation.NEGATIVE,
            gland_source=GlandSource.MASK,
            lesions=int(lesion is LESION),
            simulated=simulated,
            psa_density=None,
            scales=(1.0, 1.0, 1.0),
            grid=GRID,
            native=GRID,
        )
        scans = rng.normal(600, 30, (3, *GRID.shape)) + 700 * GLAND.dense(GRID.shape) - 500 * lesion.dense(GRID.shape)
        exam = WorkingExam(channels=scans.astype(np.float16), scales=case.scales, grid=GRID, native=GRID)
        free = ~lesion.dense(GRID.shape).any(axis=(1, 2))
        labels = Labels(lesion=lesion, gland=GLAND, peripheral_zone=NOTHING, lesion_free=free)
        write_case_arrays(case_folder(folder, case.name), exam, labels, Truth(lesion=lesion, gland=GLAND))
        cases.append(case)
    write_json(folder / INDEX_NAME, Index(cases=tuple(cases)))
    return Dataset.open(folder)


def manifest(*, patients=(), held_out=()):
    return Manifest(
        name="made-up",
        view=View(),
        extraction=Extraction.ARGMAX,
        calibration=Calibration(),
        members=(Member(fold=0, file="0.safetensors", sha256="", step=1, held_out=tuple(map(patient_hash, held_out))),),
        provenance=Provenance(
            recipe="none",
            real_exams=0,
            real_positive_exams=0,
            simulated_exams=0,
            inserted_lesions=False,
            patients=tuple(map(patient_hash, patients)),
        ),
        layers=(),
    )


def prediction(likelihood, scores, *, gland=GLAND):
    """`scores` gives each region its score."""
    lesions = tuple(
        Lesion(score=score, disagreement=0.0, mean_adc=800.0, side=Side.LEFT, region=region, geometry=GRID)
        for region, score in scores.items()
    )
    return Prediction(
        likelihood=likelihood,
        likelihood_kind=LikelihoodKind.RANKING_SCORE,
        psa_density=None,
        lesions=lesions,
        flags=(),
        model=manifest().identity(),
        geometry=GRID,
        working_gland=gland,
        working_grid=GRID,
    )
