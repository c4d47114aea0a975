"""The slices that figure 3 shows, kept so that it can be drawn without the models or the data."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cspca.imaging.geometry import NOTHING, Box, Region
from cspca.imaging.resampling import resample_region
from cspca.imaging.scans import Scan
from cspca.imaging.working import Tissue
from cspca.pipeline.normalisation import central_box
from cspca.system.storage import whole_file
from cspca_training.dataset import Case, Dataset
from cspca_training.recipe import Strategy

if TYPE_CHECKING:
    from cspca_training.experiment.models import Finder

Planes = NDArray[np.uint8]
"""(5, y, x): T2 and ADC as grey levels, then the annotation, scribbles in it, and the prediction as `Tissue`."""

SIZE_QUANTILES = (0.5, 0.8)
"""The examples are the positive cases at these ranks of lesion size, so that no prediction has a say in the choice."""
WHITE_ADC = 2500
WHITE_T2_PERCENTILE = 99.5


def write_examples(path: Path, find: "Finder", dataset: Dataset, cases: Sequence[Case]) -> None:
    sizes = {case.name: dataset.labels(case).lesion.voxels for case in cases if case.annotation.locates_lesions}
    ranked = sorted((case for case in cases if sizes.get(case.name)), key=lambda case: sizes[case.name])
    chosen = [ranked[int(quantile * len(ranked))] for quantile in SIZE_QUANTILES if ranked]
    planes = np.array([_planes(find, dataset, case) for case in chosen])
    with whole_file(path) as partial:
        np.savez_compressed(partial, names=[case.name for case in chosen], planes=planes)


def read_examples(path: Path) -> dict[str, Planes]:
    """Planes by case name. There are none if the file was not kept."""
    if not path.exists():
        return {}
    with np.load(path) as arrays:
        return dict(zip(arrays["names"].tolist(), arrays["planes"], strict=True))


def _planes(find: "Finder", dataset: Dataset, case: Case) -> Planes:
    from cspca_training.labels.scribbles import (  # they need torch, which drawing does not
        scribble_gland,
        scribble_lesions,
    )

    exam, labels = dataset.exam(case), dataset.labels(case)
    centre = (labels.gland if labels.gland.voxels else labels.lesion).centroid
    box = Box.about((labels.lesion.widest_slice, *centre[1:]), (1, *central_box(exam).shape[1:]))
    scans = box.cut(exam.channels)[:, 0].astype(np.float32)
    whites = {
        Scan.T2W.channel: max(float(np.percentile(scans[Scan.T2W.channel], WHITE_T2_PERCENTILE)), 1e-6),
        Scan.ADC.channel: WHITE_ADC,
    }
    greys = [255 * np.clip(scans[channel] / white, 0, 1) for channel, white in whites.items()]
    found = find(dataset, case)
    lesions = [resample_region(detection.region, exam.native, exam.grid) for detection in found.detections]
    gland = resample_region(found.gland, exam.native, exam.grid) if found.gland else NOTHING
    scribbles = scribble_lesions(labels.lesion, Strategy.RANDOM_VALID, seed=0)
    maps = [
        _tissues(labels.gland, [labels.lesion], box),
        _tissues(scribble_gland(labels.gland, seed=0), [scribbles], box),
        _tissues(gland, lesions, box),
    ]
    return np.array([*greys, *maps]).astype(np.uint8)


def _tissues(gland: Region, lesions: Sequence[Region], box: Box) -> NDArray[np.int_]:
    tissues = np.where(gland.within(box), Tissue.GLAND, Tissue.BACKGROUND)
    for lesion in lesions:
        tissues[lesion.within(box)] = Tissue.LESION
    return tissues[0]
