"""Made-up exams with made-up predictions, for testing what is written without running a model."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from cspca.imaging.exam import Exam
from cspca.imaging.flags import Flag
from cspca.imaging.geometry import NOTHING, Geometry, Region, union
from cspca.imaging.resampling import resample_region, to_image
from cspca.model.calibration import LikelihoodKind
from cspca.model.manifest import ModelIdentity
from cspca.model.ranking import CandidateFeatures
from cspca.model.threshold import Threshold, ThresholdEvidence
from cspca.pipeline.findings import Findings, MeasuredCandidate
from cspca.pipeline.grid import to_working_grid
from cspca.pipeline.lesions import native_lesions
from cspca.pipeline.measurements import DARKEST_SHARE, mean_adc, peripheral_share
from cspca.prediction import Prediction

MODEL = ModelIdentity(name="made-up", digest="0123456789ab", folds=(0, 1), real_exams=7, simulated_exams=0)
EVIDENCE = ThresholdEvidence(
    aimed_sensitivity=0.9, detected=18, positives=20, cleared=12, negatives=30, cases="made-up exams"
)
TILT = Rotation.from_euler("xz", [17, 4], degrees=True).as_matrix()
OBLIQUE = Geometry((75, 69, 11), (1.1, 1.2, 3.6), (-31.5, 12.25, -70.0), tuple(TILT.ravel().tolist()))
LEFT_BEHIND, RIGHT_IN_FRONT = (11.0, 8.0, 0.0), (-10.0, -7.0, 3.0)
"""Where the two lesions lie, in millimetres (LPS) from the centre of the scan."""
SCORES = (0.8125, 0.3)


def ball(grid, offset, radius):
    points = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    return np.linalg.norm(points - grid.centre - offset, axis=-1) <= radius


def findings(grid=OBLIQUE, *, threshold=0.25):
    """An exam and its prediction: a bright gland with two lesions, which are both suspicious by default.

    The first lies in the left peripheral zone and is dark in the scans. The second lies in the right transition zone.
    """
    gland, first, second = ball(grid, 0, 21), ball(grid, LEFT_BEHIND, 6), ball(grid, RIGHT_IN_FRONT, 5)
    peripheral_zone = gland & ~ball(grid, (0, -8, 0), 17)
    scan = to_image((300 + 1300 * gland - 1000 * first).astype(np.float32), grid)
    exam = Exam(t2w=scan, adc=scan)
    working = to_working_grid(exam)
    gland, peripheral_zone, *regions = (
        resample_region(Region.of(mask), grid, working.grid) for mask in (gland, peripheral_zone, first, second)
    )
    candidates = tuple(
        MeasuredCandidate(
            region=region,
            features=CandidateFeatures(
                network_score=score,
                lowest_adc=mean_adc(region, working, darkest_share=DARKEST_SHARE),
                peripheral_share=peripheral_share(region, gland, peripheral_zone),
                volume_ml=region.voxels * working.grid.voxel_ml,
            ),
            disagreement=disagreement,
            mean_adc=mean_adc(region, working),
        )
        for region, score, disagreement in zip(regions, SCORES, (0.05, 0.11), strict=True)
    )
    window = union([gland, *regions]).box
    probability = sum(score * region.within(window) for region, score in zip(regions, SCORES, strict=True))
    found = Findings(
        gland=gland,
        peripheral_zone=peripheral_zone,
        candidates=candidates,
        flags=(),
        doubts=(),
        window=window,
        probability=probability.astype(np.float16),
        grid=working.grid,
        native=grid,
        voxel_hash=working.voxel_hash,
    )
    prediction = Prediction(
        likelihood=0.71,
        likelihood_kind=LikelihoodKind.RANKING_SCORE,
        lesions=(),
        threshold=None,
        psa_density=None,
        psa_density_source=None,
        age=None,
        model=MODEL,
        findings=found,
        exam=exam,
    )
    return exam, with_threshold(prediction, threshold)


def with_threshold(prediction, score):
    """At 0.5 only the first lesion is suspicious, and at 0.9 neither."""
    threshold = Threshold(score=score, evidence=EVIDENCE)
    return replace(prediction, threshold=threshold, lesions=native_lesions(prediction.findings, threshold=threshold))


def negative(prediction):
    return replace(prediction, lesions=(), likelihood=0.02, findings=replace(prediction.findings, candidates=()))


def flagged(prediction):
    return replace(prediction, findings=replace(prediction.findings, flags=(Flag.GLAND_CUT_OFF,)))


def without_gland(prediction):
    found = replace(prediction.findings, gland=NOTHING, peripheral_zone=None, candidates=(), flags=(Flag.NO_GLAND,))
    return replace(prediction, lesions=(), likelihood=None, likelihood_kind=LikelihoodKind.UNDETERMINED, findings=found)
