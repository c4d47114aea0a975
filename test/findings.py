"""Made-up exams with made-up predictions, for testing what is written without running a model."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from cspca.imaging.exam import Exam
from cspca.imaging.flags import Flag
from cspca.imaging.geometry import Geometry, Region
from cspca.imaging.resampling import resample_region, to_image
from cspca.model.calibration import LikelihoodKind
from cspca.model.manifest import ModelIdentity
from cspca.pipeline.candidates import Candidate
from cspca.pipeline.grid import to_working_grid
from cspca.pipeline.lesions import native_lesions
from cspca.prediction import Prediction

MODEL = ModelIdentity(name="made-up", digest="0123456789ab", folds=(0, 1), real_exams=7, simulated_exams=0)
TILT = Rotation.from_euler("xz", [17, 4], degrees=True).as_matrix()
OBLIQUE = Geometry((75, 69, 11), (1.1, 1.2, 3.6), (-31.5, 12.25, -70.0), tuple(TILT.ravel().tolist()))
LEFT_BEHIND, RIGHT_IN_FRONT = (11.0, 8.0, 0.0), (-10.0, -7.0, 3.0)
"""Where the two lesions lie, in millimetres (LPS) from the centre of the scan."""


def ball(grid, offset, radius):
    points = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    return np.linalg.norm(points - grid.centre - offset, axis=-1) <= radius


def findings(grid=OBLIQUE):
    """A bright gland with two lesions, of which only the first, on the patient's left, is dark in the scans."""
    gland, first, second = ball(grid, 0, 21), ball(grid, LEFT_BEHIND, 6), ball(grid, RIGHT_IN_FRONT, 5)
    scan = to_image((300 + 1300 * gland - 1000 * first).astype(np.float32), grid)
    exam = Exam(t2w=scan, adc=scan)
    working = to_working_grid(exam)
    gland, first, second = (resample_region(Region.of(mask), grid, working.grid) for mask in (gland, first, second))
    candidates = [
        Candidate(region=first, score=0.8125, disagreement=0.05),
        Candidate(region=second, score=0.3, disagreement=0.11),
    ]
    prediction = Prediction(
        likelihood=0.71,
        likelihood_kind=LikelihoodKind.RANKING_SCORE,
        psa_density=None,
        lesions=native_lesions(candidates, gland, working),
        flags=(),
        model=MODEL,
        geometry=grid,
        working_gland=gland,
        working_grid=working.grid,
    )
    return exam, prediction


def negative(prediction):
    return replace(prediction, lesions=(), likelihood=0.02)


def without_gland(prediction):
    return replace(
        prediction,
        lesions=(),
        likelihood=0.5,
        likelihood_kind=LikelihoodKind.UNDETERMINED,
        flags=(Flag.NO_GLAND,),
        working_gland=Region.of(np.zeros((1, 1, 1), dtype=bool)),
    )
