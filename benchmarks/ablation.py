"""Score a variant of the default recipe without looking at a real lesion.

    python benchmarks/ablation.py REAL COHORT RUN [FIELD=VALUE ...]

It fits two folds of the prepared real exams in REAL, and scores each fold's network on simulated lesions inserted into
its held-out lesion-free exams, and on the prepared simulated COHORT. The figures go to stdout and RUN/ablation.json.
"""

import sys
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import torch

from cspca.imaging.geometry import NOTHING, Box, Region
from cspca.system.hardware import select_device
from cspca.system.storage import write_json
from cspca_training.cli.overrides import parse_settings
from cspca_training.dataset import Annotation, Dataset, Truth
from cspca_training.evaluation.scoring import score_predictions
from cspca_training.labels import classes as marks
from cspca_training.recipe import load_recipe
from cspca_training.sampling.insertion import place
from cspca_training.sampling.samples import Samples
from cspca_training.simulation.findings import paint
from cspca_training.train.description import describe_model
from cspca_training.train.run import FoldFolder
from cspca_training.train.training import train
from cspca_training.train.validation import Validator

FOLDS = (0, 4)
DRAWS = 50
UNITS = np.array([1, 1000, 1], dtype=np.float32).reshape(3, 1, 1, 1)


def with_findings(exam, labels, *, seed, positive):
    """The exam with two look-alikes and perhaps a lesion, and that lesion. Every third has no high-b scan."""
    torch.manual_seed(seed)
    random, channels = np.random.default_rng(seed), exam.channels.astype(np.float32) / UNITS
    gland = labels.gland.dense(exam.grid.shape)
    flags = (gland * marks.HOST | labels.peripheral_zone.dense(exam.grid.shape) * marks.PERIPHERAL).astype(np.uint8)
    levels = torch.from_numpy(np.median(channels[:, gland], axis=1))[None]
    lesion = NOTHING
    for significant in [False, False] + [True] * positive:
        box = Box.about([random.choice(np.nonzero(gland)[0]), *labels.gland.centroid[1:]], (11, 96, 96))
        scans, flagged = (torch.from_numpy(box.cut(array))[None] for array in (channels, flags))
        samples = Samples(scans=scans, flags=flagged, absent=None, gland_levels=levels)
        placed = place(samples, torch.tensor([True]), significant=significant)
        inside = box.clipped(exam.grid.shape)
        painted = paint(scans, placed.depth, placed.findings, levels)[0].numpy()
        channels[:, *inside.slices] = inside.shifted(np.negative(box.start)).cut(painted)
        if significant:
            lesion = Region.of(placed.depth[0].numpy() > 0, box.start)
    channels[2] *= seed % 3 > 0
    return replace(exam, channels=(channels * UNITS).astype(np.float16), native=exam.grid), lesion


def on_inserted(real, detectors):
    for case in real.cases:
        if case.fold in detectors and not case.positive:
            exam, labels = real.exam(case), real.labels(case)
            for draw in range(DRAWS):
                seed = draw + DRAWS * real.cases.index(case)
                changed, lesion = with_findings(exam, labels, seed=seed, positive=draw % 4 > 0)
                annotation = Annotation.MASK if lesion.voxels else Annotation.NEGATIVE
                variant = msgspec.structs.replace(case, name=f"{case.name}-{draw}", annotation=annotation)
                yield variant, Truth(lesion=lesion, gland=labels.gland), detectors[case.fold].predict_working(changed)


def on_cohort(cohort, detectors):
    for number, case in enumerate(cohort.cases):
        yield case, cohort.truth(case), detectors[FOLDS[number % len(FOLDS)]].predict_working(cohort.exam(case))


def load_detectors(real, run, recipe):
    folders = [FoldFolder(run, fold) for fold in FOLDS]
    steps = {folder: folder.read_fit().snapshots[-1] for folder in folders}
    manifest = describe_model(real, steps, recipe, initial=None, name=run.name)
    validator = Validator(real, manifest, select_device("auto"))
    return {folder.fold: validator.detector(folder, step) for folder, step in steps.items()}


def score(real, cohort, run, recipe):
    detectors, figures = load_detectors(real, run, recipe), {}
    for name, scored in {"inserted": on_inserted(real, detectors), "cohort": on_cohort(cohort, detectors)}.items():
        scores = score_predictions(scored)
        metrics = ("ap", "auroc", "sensitivity_at_1fp", "fp_per_patient", "gland_dice")
        figures[name] = {metric: round(getattr(scores, metric), 3) for metric in metrics} | {"counts": scores.counts}
    write_json(run / "ablation.json", figures)
    print(run.name, *(f"{name} {list(values.values())[:-1]}" for name, values in figures.items()))


def main(real, cohort, run, *settings):
    recipe = load_recipe("default", parse_settings(settings))
    train(Path(real), Path(run), recipe, folds=FOLDS, fit_only=True)
    score(Dataset.open(Path(real)), Dataset.open(Path(cohort)), Path(run), recipe)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 3 else sys.exit(__doc__)
