"""A training step on the GPU against the plain MONAI loop, and from it the length of the paper's schedule."""

from collections.abc import Iterator

import torch

from comparisons.inputs import Inputs
from comparisons.table import Note, Row
from comparisons.training import RECIPES, compare_steps
from cspca_training.dataset import Dataset
from cspca_training.recipe import load_recipe
from cspca_training.sampling.bank import epoch_length
from cspca_training.train.fitting.plan import FoldPlan

EXAMS_A_FOLD, FOLDS = 1036, 5


def compare(inputs: Inputs) -> Iterator[Row | Note]:
    if not torch.cuda.is_available():
        yield Note("There is no GPU, so training was not timed on one.")
        return
    dataset = Dataset.open(inputs.dataset)
    for recipe in map(load_recipe, RECIPES):
        row = compare_steps(dataset, recipe, torch.device("cuda"), target=3)
        yield row
        samples = EXAMS_A_FOLD * epoch_length(dataset.cases[:1], recipe)
        steps = FoldPlan.of(recipe.schedule, samples=samples, fine_tuning=False).steps
        minutes = steps * row.ours / 1000 / 60
        yield Note(
            f"By extrapolation, the {steps:,} steps of `{recipe.name}` on {EXAMS_A_FOLD} exams take {minutes:.1f} "
            f"minutes a fold, and {FOLDS * minutes:.0f} for all {FOLDS} folds. Compiling and validating are extra."
        )
