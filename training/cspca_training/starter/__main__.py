"""Make the starter model: python -m cspca_training.starter DATA WORK MODEL

DATA holds exams/, exams.csv, picai_labels/, wide_patches/ and finding_patches/. The data set and the run go to WORK,
from which an interrupted call resumes. The files in MODEL are replaced. Call it at the top of a git checkout, whose
history holds the earlier weights. It takes about 50 minutes of one CPU core.
"""

import logging
import sys
from pathlib import Path

from msgspec.structs import replace

from cspca.model.manifest import Manifest
from cspca_training.dataset import INDEX_NAME
from cspca_training.preparation.preparing import prepare
from cspca_training.starter.patients import open_exams
from cspca_training.starter.scoring import with_scoring
from cspca_training.starter.start import write_start
from cspca_training.starter.training_set import write_training_set
from cspca_training.train.finishing.description import describe_model
from cspca_training.train.job import Job
from cspca_training.train.model_folder import write_model
from cspca_training.train.training import train

RECIPE = Path(__file__).with_name("starter.toml")


def make_starter(data: Path, work: Path, model: Path) -> None:
    dataset, run = work / "data", work / "run"
    start = write_start(work)
    if not (dataset / INDEX_NAME).exists():
        prepare(data / "exams", work / "exams", fine=False)
        write_training_set(data, open_exams(work / "exams"), dataset)
    train(dataset, run, RECIPE, init=start, fit_only=True)
    write_starter(Job.of(dataset, run, RECIPE, init=start, name="starter"), model)


def write_starter(job: Job, model: Path) -> None:
    """Write the model of a run whose folds are fitted."""
    steps = {fold: job.folder(fold).read_fit().snapshots[-1] for fold in job.dataset.folds}
    manifest = with_scoring(job, _without_recipe(describe_model(job, steps)))
    write_model(model, manifest, {fold: job.folder(fold).snapshot(step) for fold, step in steps.items()})


def _without_recipe(manifest: Manifest) -> Manifest:
    """With no recipe stored, fine-tuning the model takes `default`, and not settings that suit this data alone."""
    return replace(manifest, provenance=replace(manifest.provenance, recipe_fields=None))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    make_starter(*map(Path, sys.argv[1:]))
