"""Running the networks over an exam: locate the gland, look at it closely, and extract the candidates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cspca.imaging.flags import Doubt, Flag
from cspca.imaging.geometry import Box, Floats, Region
from cspca.imaging.scans import Scan
from cspca.imaging.working import Tissue, WorkingExam
from cspca.model.ensemble import Ensemble
from cspca.model.extraction import CandidateLimits, Extraction
from cspca.model.graph import CLASSES
from cspca.model.ranking import CandidateFeatures
from cspca.model.view import Framing
from cspca.pipeline.anatomy import anatomy_doubts, gland_flags
from cspca.pipeline.candidates import Candidate, argmax_candidates, peak_candidates
from cspca.pipeline.findings import Findings, MeasuredCandidate
from cspca.pipeline.gland import CERTAIN_GLAND_ML, locate_gland, segment_gland, window_around
from cspca.pipeline.measurements import DARKEST_SHARE, mean_adc, peripheral_share
from cspca.pipeline.normalisation import central_box, grid_centre, network_input


def search(
    exam: WorkingExam, ensembles: Sequence[Ensemble], extraction: Extraction, limits: CandidateLimits
) -> Findings:
    """What the ensembles find together. Every network has one vote, and all see the same window."""
    locator = next((one for one in ensembles if one.view.framing is Framing.GLAND), None)
    window, centre = _window(exam, locator)
    outputs = [one.probabilities(network_input(exam, one.view, window, centre=centre)) for one in ensembles]
    classes = np.concatenate([output[:, :CLASSES] for output in outputs])
    mean = classes.mean(axis=0)

    gland = segment_gland(mean)
    candidates: list[Candidate] = []
    if extraction is Extraction.ARGMAX:
        candidates = argmax_candidates(classes, limits, spacing=exam.grid.spacing)
    elif gland.voxels:
        candidates = peak_candidates(classes, gland, limits, spacing=exam.grid.spacing)

    zone = _peripheral_zone(outputs, gland, window)
    gland = gland.shifted(window.start)
    # The paper's networks learn the gland from a few scribbles, and outline it too loosely to check anything by.
    flags = gland_flags(gland, exam) if locator else ()
    is_found = Flag.NO_GLAND not in flags
    return Findings(
        gland=gland,
        peripheral_zone=zone,
        candidates=tuple(_measured(one, window, gland, zone, exam) for one in candidates if is_found),
        flags=flags,
        doubts=_doubts(gland if is_found else None, exam, locator) if locator else (),
        window=window,
        probability=mean[Tissue.LESION].astype(np.float16),
        grid=exam.grid,
        native=exam.native,
        voxel_hash=exam.voxel_hash,
    )


def _window(exam: WorkingExam, locator: Ensemble | None) -> tuple[Box, Floats]:
    """The box that the networks look at, and the point around which the scans are normalised."""
    if locator:
        rough = locate_gland(exam, locator)
        if rough.voxels:
            return window_around(rough, exam, locator.view.search), rough.centroid
    return central_box(exam), grid_centre(exam)


def _doubts(gland: Region | None, exam: WorkingExam, locator: Ensemble) -> tuple[Doubt, ...]:
    """Check the anatomy. A wrong ADC map can hide the gland, so if none was found, it is sought on the T2 alone."""
    if gland is None:
        t2w_alone = np.zeros_like(exam.channels)
        t2w_alone[Scan.T2W.channel] = exam.channels[Scan.T2W.channel]
        gland = locate_gland(replace(exam, channels=t2w_alone), locator)
        if gland.voxels * exam.grid.voxel_ml < CERTAIN_GLAND_ML:
            return ()
    return tuple(anatomy_doubts(gland, exam))


def _peripheral_zone(outputs: Sequence[NDArray[np.float32]], gland: Region, window: Box) -> Region | None:
    """The zone on the working grid, from the networks that know it, and from a gland in the window."""
    votes = [gland.box.cut(output[:, CLASSES]) for output in outputs if output.shape[1] > CLASSES]
    if not votes:
        return None
    return Region.of(gland.mask & (np.concatenate(votes).mean(axis=0) >= 0.5), gland.box.start).shifted(window.start)


def _measured(
    candidate: Candidate, window: Box, gland: Region, zone: Region | None, exam: WorkingExam
) -> MeasuredCandidate:
    region = candidate.region.shifted(window.start)
    features = CandidateFeatures(
        network_score=candidate.score,
        lowest_adc=mean_adc(region, exam, darkest_share=DARKEST_SHARE),
        peripheral_share=peripheral_share(region, gland, zone) if zone and gland.voxels else 0.0,
        volume_ml=region.voxels * exam.grid.voxel_ml,
    )
    return MeasuredCandidate(
        region=region, features=features, disagreement=candidate.disagreement, mean_adc=mean_adc(region, exam)
    )
