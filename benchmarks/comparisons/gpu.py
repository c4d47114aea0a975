"""A training step on the GPU against the plain MONAI loop, and from it the length of the paper's schedule."""

from collections.abc import Iterator

import torch

from comparisons.inputs import Inputs
from comparisons.table import Note, Row
from comparisons.training import RECIPES, compare_steps
from cspca_training.dataset import Dataset
from cspca_training.recipe import load_recipe
from cspca_training.sampling.samples import PAPER_SHAPE
from cspca_training.train.schedule import Plan

EXAMS_A_FOLD, FOLDS = 1036, 5


def compare(inputs: Inputs) -> Iterator[Row | Note]:
    if not torch.cuda.is_available():
        yield Note("There is no GPU, so training was not timed on one.")
        return
    for recipe in map(load_recipe, RECIPES):
        yield (row := compare_steps(Dataset.open(inputs.dataset), recipe, torch.device("cuda"), target=3, aim=5))
        samples = EXAMS_A_FOLD * (PAPER_SHAPE[0] if recipe.view.dimensions == 2 else 1)
        steps = Plan.of(recipe.schedule, samples=samples, fine_tuning=False).steps
        minutes = steps * row.ours / 1000 / 60
        yield Note(
            f"By extrapolation, the {steps:,} steps of `{recipe.name}` on {EXAMS_A_FOLD} exams take {minutes:.1f} "
            f"minutes a fold, and {FOLDS * minutes:.0f} for all {FOLDS} folds. Compiling and validating are extra."
        )
