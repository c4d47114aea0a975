"""What a user should know, before training starts, about how a recipe will use their labels."""

import math
from collections.abc import Sequence

from cspca_training.dataset import Annotation, Case, Dataset
from cspca_training.labels.classes import FAR_SIDE_MM, marked_lesions, only_scribbled
from cspca_training.recipe import Recipe, Strategy

MEASURED_CASES = 50
"""The share of mask voxels that scribbles keep is measured on up to this many cases."""


def label_notes(dataset: Dataset, cases: Sequence[Case], recipe: Recipe) -> list[str]:
    """Sentences for the plan of a run on these cases."""
    notes = []
    masked = [case for case in cases if case.annotation is Annotation.MASK]
    if masked and recipe.scribbles is Strategy.NONE:
        notes.append(f"The whole lesion masks of {_exams(masked)} are learnt from.")
    elif masked:
        kept = _kept_share(dataset, masked[:: math.ceil(len(masked) / MEASURED_CASES)], recipe)
        notes.append(
            f"The whole lesion masks of {_exams(masked)} become scribbles, which keep about {100 * kept:.0f} % of "
            "their voxels. To learn from the whole masks, add --set scribbles=none."
        )
    if recipe.dense_gland and only_scribbled(cases):
        notes.append(
            f"No exam is negative or has a whole lesion mask, so gland over {FAR_SIDE_MM:g} mm from the scribbles is "
            "taken to be healthy. Add negative exams for fewer false positives."
        )
    return notes


def _kept_share(dataset: Dataset, cases: Sequence[Case], recipe: Recipe) -> float:
    kept = total = 0
    for case in cases:
        labels = dataset.labels(case)
        kept += marked_lesions(case, labels, recipe).voxels
        total += labels.lesion.voxels
    return kept / max(total, 1)


def _exams(cases: Sequence[Case]) -> str:
    return "1 exam" if len(cases) == 1 else f"{len(cases)} exams"
