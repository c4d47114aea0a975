"""Small prepared data sets of cuboid lesions, and predictions for them whose scores are known."""

import numpy as np
from msgspec.structs import replace

from cspca.imaging.flags import Flag
from cspca.imaging.geometry import Box, Geometry, Region
from cspca.imaging.lesion import Lesion
from cspca.imaging.sectors import Level, Side
from cspca.imaging.working import WorkingExam
from cspca.model.calibration import Calibration, LikelihoodKind
from cspca.model.extraction import Extraction
from cspca.model.graph import Graph
from cspca.model.manifest import MANIFEST_NAME, Manifest, Member
from cspca.model.provenance import Provenance
from cspca.model.threshold import Threshold
from cspca.model.view import View
from cspca.pipeline.findings import Findings
from cspca.prediction import Prediction
from cspca.system.storage import write_json
from cspca.writers.maps import DETECTION_MAP_NAME
from cspca.writers.result import RESULT_NAME, Result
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
            voxel_hash=voxel_hash(f"{number}_{number}"),
        )
        scans = rng.normal(600, 30, (3, *GRID.shape)) + 700 * GLAND.dense(GRID.shape) - 500 * lesion.dense(GRID.shape)
        exam = WorkingExam(channels=scans.astype(np.float16), scales=case.scales, grid=GRID, native=GRID)
        free = ~lesion.dense(GRID.shape).any(axis=(1, 2))
        labels = Labels(lesion=lesion, gland=GLAND, peripheral_zone=NOTHING, lesion_free=free)
        truth = Truth(lesion=lesion if case.annotation.locates_lesions else NOTHING, gland=GLAND)
        write_case_arrays(case_folder(folder, case.name), exam, labels, truth)
        cases.append(case)
    write_json(folder / INDEX_NAME, Index(cases=tuple(cases)))
    return Dataset.open(folder)


def manifest(*, trained_on=(), held_out=(), threshold=None):
    """A model that knows exams by `voxel_hash` of these case names."""
    member = Member(fold=0, file="0.safetensors", sha256="", step=1, held_out=tuple(map(voxel_hash, held_out)))
    return Manifest(
        name="made-up",
        extraction=Extraction.ARGMAX,
        calibration=Calibration(),
        threshold=threshold and Threshold(score=threshold),
        members=(member,),
        provenance=Provenance(
            recipe="none",
            real_exams=0,
            real_positive_exams=0,
            simulated_exams=0,
            inserted_lesions=False,
            voxel_hashes=tuple(map(voxel_hash, trained_on)),
        ),
        graphs=(Graph(view=View(), layers=()),),
    )


def voxel_hash(case):
    return f"voxels of {case}"


def prediction(case, likelihood, scores, *, gland=GLAND, model=None):
    """`scores` gives each region its score. With no likelihood, no gland was found."""
    model = model or manifest()
    lesions = tuple(
        Lesion(
            score=score,
            suspicious=True,
            disagreement=0.0,
            mean_adc=800.0,
            lowest_adc=700.0,
            side=Side.LEFT,
            level=Level.MID,
            zone=None,
            sector=None,
            region=region,
            geometry=GRID,
        )
        for region, score in scores.items()
    )
    findings = Findings(
        gland=gland,
        peripheral_zone=None,
        candidates=(),
        flags=(Flag.NO_GLAND,) if likelihood is None else (),
        doubts=(),
        window=GLAND.box,
        probability=np.zeros(GLAND.box.shape, dtype=np.float16),
        grid=GRID,
        native=GRID,
        voxel_hash=voxel_hash(case),
    )
    return Prediction(
        likelihood=likelihood,
        likelihood_kind=LikelihoodKind.UNDETERMINED if likelihood is None else LikelihoodKind.RANKING_SCORE,
        lesions=lesions,
        threshold=model.threshold,
        psa_density=None,
        psa_density_source=None,
        age=None,
        model=model.identity(),
        findings=findings,
    )


def write_results(out, scores, *, model=None, densities=None):
    """An output folder with no maps worth reading. `scores` gives each case its top score, which is its likelihood."""
    model = model or manifest()
    template = Result.of("", prediction("", 0.5, {LESION: 0.5}, model=model))
    for case, score in scores.items():
        result = replace(
            template,
            case=case,
            likelihood=score,
            likelihood_kind=LikelihoodKind.UNDETERMINED if score is None else template.likelihood_kind,
            lesions=(replace(template.lesions[0], score=score),) if score else (),
            psa_density=(densities or {}).get(case),
            voxel_hash=voxel_hash(case),
        )
        write_json(out / case / RESULT_NAME, result)
        (out / case / DETECTION_MAP_NAME).touch()
        (out / case / "report.html").write_text(f"<title>Report</title>{case}")
    write_json(out / MANIFEST_NAME, model)
    return out
