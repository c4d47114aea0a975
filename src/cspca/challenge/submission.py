"""What PI-CAI scores, a detection map and a likelihood, and when two of them are the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from cspca.imaging.components import TOUCHING
from cspca.prediction import Prediction

PREVALENCE = 425 / 1500
"""Of csPCa in PI-CAI's public set."""
SCORE_TOLERANCE = 0.02
LEAST_OVERLAP = 0.7
"""The intersection over union of two outlines of one lesion."""
NOTABLE_SCORE = 0.3
"""Candidates under this, but for the top one, may come and go with rounding."""


@dataclass(frozen=True, eq=False)
class Submission:
    """`scores` is the detection map, as (z, y, x)."""

    scores: NDArray[np.float32]
    likelihood: float

    @classmethod
    def of(cls, prediction: Prediction) -> Self:
        return cls(sitk.GetArrayFromImage(prediction.detection_map()), challenge_likelihood(prediction))

    def differences(self, expected: "Submission", *, tolerance: float = SCORE_TOLERANCE) -> list[str]:
        """How this differs from another submission on the same grid. It is empty if they are the same."""
        lost, gained = _unmatched(expected, self, tolerance), _unmatched(self, expected, tolerance)
        found = [f"a lesion of score {score:.3f} is missing or changed" for score in lost]
        found += [f"a lesion of score {score:.3f} is unexpected" for score in gained]
        if abs(self.likelihood - expected.likelihood) > tolerance:
            found.append(f"the likelihood is {self.likelihood:.3f}, not {expected.likelihood:.3f}")
        return found


def challenge_likelihood(prediction: Prediction) -> float:
    """The likelihood, or the prevalence for an exam that has none, since Grand Challenge needs a number."""
    return PREVALENCE if prediction.likelihood is None else prediction.likelihood


def _unmatched(submission: Submission, other: Submission, tolerance: float) -> Iterator[float]:
    """The scores of the notable lesions that have no match in `other`."""
    lesions, _ = ndimage.label(submission.scores > 0, TOUCHING)
    others, _ = ndimage.label(other.scores > 0, TOUCHING)
    sizes = np.bincount(others.ravel())
    notable = min(NOTABLE_SCORE, submission.scores.max())
    for number, box in enumerate(ndimage.find_objects(lesions), start=1):
        inside = lesions[box] == number
        score = float(submission.scores[box][inside].max())
        alike = inside & (others[box] > 0) & (np.abs(other.scores[box] - score) <= tolerance)
        shared = np.bincount(others[box][alike], minlength=sizes.size)
        overlaps = shared / (inside.sum() + sizes - shared)
        if score >= notable and overlaps.max() < LEAST_OVERLAP:
            yield score
