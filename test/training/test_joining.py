import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from cspca import CspcaError, Detector
from cspca.cli import app
from cspca.model.training_exams import TrainingExams
from cspca.pipeline.normalisation import central_box, grid_centre, network_input
from cspca_training.train.job import Job
from cspca_training.train.joining import join_models


def outputs(model, exam):
    window, centre = central_box(exam), grid_centre(exam)
    ensembles = Detector.load(model, device="cpu", full_precision=True).ensembles
    return [one.probabilities(network_input(exam, one.view, window, centre=centre)) for one in ensembles]


def test_models_with_different_networks_become_one(hashed, run, format_1, tmp_path):
    models, joined = [run / "model", format_1 / "run/model"], tmp_path / "joined"
    assert CliRunner().invoke(app, ["ensemble", *map(str, models), "-o", str(joined)]).exit_code == 0
    exams = TrainingExams.open(joined)
    manifest, exam = exams.manifest, hashed.exam(hashed.cases[0])
    assert (manifest.name, manifest.identity().folds) == ("joined", (0, 1, 2))
    assert (manifest.provenance.real_exams, manifest.provenance.simulated_exams) == (4, 1)
    assert manifest.threshold.evidence is None
    for together, (alone,) in zip(outputs(joined, exam), (outputs(model, exam) for model in models), strict=True):
        np.testing.assert_array_equal(together, alone)
    assert [exams.trained_on(exam.voxel_hash, [fold]) for fold in (0, 1)] == [False, True]


def test_models_that_cannot_be_joined_are_refused(run, format_1, tmp_path):
    model, finer = run / "model", format_1 / "run/model"
    with pytest.raises(CspcaError, match="in use"):
        join_models([model, finer], shutil.copytree(model, tmp_path / "mine"))
    fields = json.loads((finer / "model.json").read_text())
    fields["view"]["spacing"] = [0.5, 0.5, 3]
    (finer / "model.json").write_text(json.dumps(fields))
    for models, cause in (([model], "at least two"), ([model, model], "vote twice"), ([model, finer], "one spacing")):
        with pytest.raises(CspcaError, match=cause):
            join_models(models, tmp_path / "joined")
    assert not (tmp_path / "joined").exists()


def test_a_model_that_knows_the_zones_joins_one_that_does_not(hashed, run, with_zones, tmp_path):
    joined = join_models([with_zones, run / "model"], tmp_path / "joined")
    assert [output.shape[:2] for output in outputs(joined, hashed.exam(hashed.cases[0]))] == [(1, 4), (2, 3)]


def test_fine_tuning_without_zone_masks_keeps_the_zones_only_if_every_network_knows_them(
    hashed, run, with_zones, tmp_path
):
    joined = join_models([with_zones, run / "model"], tmp_path / "joined")
    jobs = [Job.of(hashed.folder, tmp_path / "run", init=model, device="cpu") for model in (with_zones, joined)]
    assert [job.recipe.network.zones for job in jobs] == [True, False]
