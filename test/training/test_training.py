import logging
import subprocess
import sys

import msgspec
import pytest
import safetensors.torch
import torch

from cspca import CspcaError, Detector
from cspca.model.manifest import STARTER_MODEL, read_manifest
from cspca.writers.result import read_result
from cspca_training.dataset import Dataset
from cspca_training.recipe import RECIPE_NAMES, load_recipe
from cspca_training.train import fold as fitting
from cspca_training.train import validation
from cspca_training.train.description import describe_model
from cspca_training.train.initial_model import InitialModel
from cspca_training.train.run import FoldFolder
from cspca_training.train.schedule import Plan
from cspca_training.train.training import train
from toy_dataset import tiny_recipe, write_toy_dataset


@pytest.fixture(scope="module")
def run(toy, tmp_path_factory):
    """Its two folds were separate jobs."""
    folder = tmp_path_factory.mktemp("runs") / "first"
    for fold in (1, 0):
        train(toy.folder, folder, tiny_recipe(), folds=[fold], device="cpu")
    return folder


def fit(toy, folder, recipe, **options):
    train(toy.folder, folder, recipe, folds=[0], device="cpu", fit_only=True, **options)
    fold = FoldFolder(folder, 0)
    return fold.snapshot(fold.read_fit().snapshots[-1])


def test_separate_jobs_end_in_one_model_and_its_out_of_fold_results(toy, run):
    manifest = Detector.load(run / "model").manifest
    assert (manifest.name, [member.fold for member in manifest.members]) == ("first", [0, 1])
    assert (manifest.provenance.real_exams, manifest.provenance.simulated_exams) == (0, 4)
    for case in toy.cases:
        model = read_result(run / "oof" / case.name / "result.json").model
        assert model == manifest.identity([case.fold])
        assert not manifest.trained_on(case.patient, model.folds)
        assert manifest.trained_on(case.patient, [1 - case.fold])
        assert manifest.trained_on(case.name, [1 - case.fold]) and not manifest.trained_on(case.name, model.folds)
    assert all((run / "folds/0" / name).stat().st_size > 5000 for name in ("curves.png", "overlays.png"))


def test_a_finished_run_is_left_alone(toy, run):
    before = {path: path.stat().st_mtime_ns for path in run.rglob("[!.]*.*")}
    train(toy.folder, run, tiny_recipe(), device="cpu")
    assert {path: path.stat().st_mtime_ns for path in run.rglob("[!.]*.*")} == before


def test_a_run_is_not_resumed_as_something_else(toy, run, tmp_path):
    with pytest.raises(CspcaError, match=r"another recipe\.schedule\.steps"):
        train(toy.folder, run, tiny_recipe(schedule__steps=3))
    with pytest.raises(CspcaError, match="another data"):
        train(write_toy_dataset(tmp_path / "other", count=2).folder, run, tiny_recipe())
    with pytest.raises(CspcaError, match="another initial_model"):
        train(toy.folder, run, tiny_recipe(), init=run / "model")
    with pytest.raises(CspcaError, match="holds files but no run"):
        train(toy.folder, tmp_path, tiny_recipe())
    with pytest.raises(CspcaError, match="no fold 4"):
        train(toy.folder, tmp_path / "new", tiny_recipe(), folds=[4])


@pytest.mark.parametrize("name", ["default", "paper-2d-cb"])
def test_an_interrupted_run_resumes_to_the_same_weights(toy, tmp_path, monkeypatch, caplog, name):
    monkeypatch.setattr(fitting, "ROUND_STEPS", 2)
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    recipe, train_round = tiny_recipe(name, schedule__steps=6, schedule__snapshots=1), fitting._train_round

    def dying(stepper, plan, steps, *, fold):
        done = train_round(stepper, plan, steps, fold=fold)
        if steps.stop == 6:
            raise KeyboardInterrupt
        return done

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitting, "_train_round", dying)
        fit(toy, tmp_path / "killed", recipe)
    with caplog.at_level(logging.INFO):
        resumed = fit(toy, tmp_path / "killed", recipe).read_bytes()
    assert "resuming from step 4" in caplog.text and "0:00:00 left" in caplog.text
    assert resumed == fit(toy, tmp_path / "whole", recipe).read_bytes()
    other = tiny_recipe(name, schedule__steps=6, schedule__snapshots=1, schedule__seed=1)
    assert resumed != fit(toy, tmp_path / "other", other).read_bytes()


@pytest.mark.parametrize("name", RECIPE_NAMES)
def test_every_recipe_lowers_its_loss(toy, tmp_path, monkeypatch, name):
    monkeypatch.setattr(fitting, "ROUND_STEPS", 5)
    batch = 1 if "3d" in name else 8
    recipe = tiny_recipe(
        name, schedule__steps=20, schedule__batch=batch, schedule__learning_rate=0.02, schedule__snapshots=1
    )
    fit(toy, tmp_path, recipe)
    first, *_, last = (sum(done.losses.values()) for done in FoldFolder(tmp_path, 0).read_fit().rounds)
    assert last < 0.9 * first


def test_a_loss_that_is_not_finite_stops_the_run(toy, tmp_path):
    recipe = tiny_recipe(schedule__steps=10, schedule__learning_rate=1e12, schedule__anneal=False)
    with pytest.raises(CspcaError, match=r"step \d+, because its cross-entropy.* learning rate of 1e\+12"):
        fit(toy, tmp_path, recipe)
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize(("scores", "kept"), [([0.2, 0.7, 0.4], 2), ([None] * 3, 3), ([0.5, 0.5, 0.1], 2)])
def test_the_best_snapshot_is_kept(toy, tmp_path, monkeypatch, scores, kept):
    given = iter(scores)
    monkeypatch.setattr(validation, "score_predictions", lambda _: msgspec.defstruct("Scores", ["score"])(next(given)))
    recipe = tiny_recipe("paper-2d-cb", schedule__steps=3, schedule__snapshots=3)
    train(toy.folder, tmp_path, recipe, folds=[0], device="cpu")
    assert (tmp_path / "model/fold-0.safetensors").read_bytes() == FoldFolder(tmp_path, 0).snapshot(kept).read_bytes()


def test_fine_tuning_starts_from_the_model_and_remembers_its_patients(toy, tmp_path):
    recipe, starter = load_recipe("default", {"schedule.steps": 1, "schedule.batch": 2}), read_manifest(STARTER_MODEL)
    train(toy.folder, tmp_path, recipe, folds=[1], init="starter", device="cpu")
    tuned, before = (
        safetensors.torch.load_file(folder / "fold-1.safetensors") for folder in (tmp_path / "model", STARTER_MODEL)
    )
    name = "input_block.conv1.conv.weight"
    assert 0 < (tuned[name] - before[name]).abs().max() < 0.001
    manifest = read_manifest(tmp_path / "model")
    assert (manifest.provenance.real_exams, manifest.provenance.simulated_exams) == (11, 2)
    assert set(manifest.provenance.patients) > set(starter.provenance.patients) - set(starter.member(1).held_out)


def test_fine_tuning_refuses_another_network(toy, tmp_path):
    with pytest.raises(CspcaError, match="its own recipe, default"):
        train(toy.folder, tmp_path, load_recipe("paper-2d-cb"), init="starter")


def test_the_schedule():
    paper = Plan.of(load_recipe("paper-2d-cb").schedule, samples=1036 * 20, fine_tuning=False)
    assert (paper.steps, len(paper.snapshots), paper.learning_rate(0)) == (129_500, 20, 1e-3)
    scratch, tuning = (Plan.of(load_recipe("default").schedule, samples=64, fine_tuning=flag) for flag in (False, True))
    assert (scratch.steps, tuning.steps, tuning.peak_rate) == (6000, 200, scratch.peak_rate / 4)
    assert scratch.learning_rate(0) < scratch.learning_rate(200) > 100 * scratch.learning_rate(5990)


def test_fitting_needs_no_simpleitk(toy, tmp_path):
    blocked = ["SimpleITK", "picai_eval", "report_guided_annotation", "pydicom", "highdicom", "gdcm"]
    program = f"import sys; sys.modules.update(dict.fromkeys({blocked})); from cspca.cli import main; main()"
    options = ["--fit-only", "--fold", "0", "--steps", "1", "--set", "schedule.batch=2"]
    subprocess.run([sys.executable, "-c", program, "train", toy.folder, "-o", tmp_path, *options], check=True)
    weights = safetensors.torch.load_file(FoldFolder(tmp_path, 0).snapshot(1))
    assert all(torch.isfinite(tensor).all() for tensor in weights.values())


def test_real_exams_count_after_pretraining_on_their_simulated_namesakes(toy, run):
    real = Dataset(toy.folder, tuple(msgspec.structs.replace(case, simulated=False) for case in toy.cases))
    steps = {FoldFolder(run, fold): 2 for fold in toy.folds}
    initial = InitialModel.open(run / "model", tiny_recipe())
    for data, counts in ((real, (4, 2, 4)), (toy, (0, 0, 4))):
        seen = describe_model(data, steps, tiny_recipe(), initial=initial, name="tuned").provenance
        assert (seen.real_exams, seen.real_positive_exams, seen.simulated_exams) == counts


def test_corrected_psa_values_are_other_data(toy):
    assert (
        Dataset(toy.folder, tuple(msgspec.structs.replace(case, psa_density=0.2) for case in toy.cases)).digest
        != toy.digest
    )
