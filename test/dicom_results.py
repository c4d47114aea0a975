"""The DICOM objects of the made-up exam, for each kind of result and of source."""

import numpy as np

from cspca.writers.dicom.objects import write_dicom
from cspca.writers.result import Result
from findings import OBLIQUE, negative, with_threshold, without_gland
from t2_headers import MISSING_SLICE, anonymised, classic, enhanced, jittered, missing_a_slice

PICTURE = np.arange(5 * 7 * 3, dtype=np.uint8).reshape(5, 7, 3)


def same(prediction):
    return prediction


KINDS = {
    "lesions": (classic, same),
    "one faint": (classic, lambda prediction: with_threshold(prediction, 0.5)),
    "no lesion": (classic, negative),
    "no gland": (classic, without_gland),
    "anonymised": (anonymised, same),
    "jittered": (jittered, same),
    "missing slice": (missing_a_slice, same),
    "enhanced": (enhanced, same),
}


def write(folder, prediction, headers):
    write_dicom(folder, prediction, Result.of("case", prediction), t2w=headers, picture=PICTURE)
    return folder


def expected_segments(prediction, kind):
    """As (segment, z, y, x) on the T2's grid."""
    lesions = {"one faint": 1, "no lesion": 0, "no gland": 0}.get(kind, 2)
    regions = [*(lesion.region for lesion in prediction.lesions[:lesions]), KINDS[kind][1](prediction).gland]
    masks = np.array([region.dense(OBLIQUE.shape) for region in regions])
    if kind == "missing slice":
        masks[:, MISSING_SLICE] = False
    return masks
