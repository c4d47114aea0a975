import csv
import gc
import logging
import os
import subprocess
import sys
import weakref
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import safetensors.torch
import torch
from msgspec.structs import replace
from torch import nn

from cspca import CspcaError
from cspca.model.extraction import CandidateLimits
from cspca_training.dataset import Annotation
from cspca_training.recipe import RECIPE_NAMES, load_recipe
from cspca_training.sampling.bank import Bank
from cspca_training.train import curves
from cspca_training.train.fitting import loop, plan, progress
from cspca_training.train.fitting.average import WeightAverage
from cspca_training.train.fitting.learner import Learner
from cspca_training.train.fitting.plan import FoldPlan
from cspca_training.train.fitting.step import TrainingStep
from cspca_training.train.job import Job
from cspca_training.train.run import FoldFolder, Round
from cspca_training.train.training import train
from toy_dataset import tiny_recipe, write_toy_dataset

pytestmark = pytest.mark.usefixtures("no_pictures")


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr(curves, "find_spec", lambda _: None)


def fit(toy, folder, recipe, **options):
    train(toy.folder, folder, recipe, folds=[0], device="cpu", fit_only=True, **options)
    fold = FoldFolder(folder, 0)
    return fold.snapshot(fold.read_fit().snapshots[-1])


def fit_until_killed(toy, folder, recipe, monkeypatch):
    """It dies in the round that ends at step 6, having saved step 4."""
    train_round = loop._train_round

    def dying(*arguments, fold):
        done = train_round(*arguments, fold=fold)
        if done.step == 6:
            raise KeyboardInterrupt
        return done

    monkeypatch.setattr(plan, "FIRST_ROUNDS", (2, 4))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_train_round", dying)
        fit(toy, folder, recipe)


def test_a_run_is_not_resumed_as_something_else(hashed, run, tmp_path):
    with pytest.raises(CspcaError, match=r"another recipe\.schedule\.steps"):
        train(hashed.folder, run, tiny_recipe(schedule__steps=3))
    with pytest.raises(CspcaError, match=r"another recipe\.candidates\.most"):
        train(hashed.folder, run, tiny_recipe(candidates__most=1))
    with pytest.raises(CspcaError, match="another data"):
        train(write_toy_dataset(tmp_path / "other", count=2).folder, run, tiny_recipe())
    with pytest.raises(CspcaError, match="another initial model"):
        train(hashed.folder, run, tiny_recipe(), init=run / "model")
    with pytest.raises(CspcaError, match="holds files but no run"):
        train(hashed.folder, tmp_path, tiny_recipe())
    with pytest.raises(CspcaError, match="no fold 4"):
        train(hashed.folder, tmp_path / "new", tiny_recipe(), folds=[4])


def test_a_run_resumes_with_a_setting_that_its_release_lacked(toy, tmp_path):
    recipe = tiny_recipe()
    assert recipe.candidates.close_outline_factor
    snapshot = fit(toy, tmp_path, replace(recipe, candidates=CandidateLimits()))
    assert fit(toy, tmp_path, recipe) == snapshot


@pytest.mark.parametrize("name", ["default", "paper-2d-cb"])
def test_an_interrupted_run_resumes_to_the_same_weights(toy, tmp_path, monkeypatch, caplog, name):
    recipe = tiny_recipe(name, schedule__steps=6, schedule__snapshots=1)
    fit_until_killed(toy, tmp_path / "killed", recipe, monkeypatch)
    with caplog.at_level(logging.INFO):
        resumed = fit(toy, tmp_path / "killed", recipe).read_bytes()
    assert "resuming from step 4" in caplog.text
    assert resumed == fit(toy, tmp_path / "whole", recipe).read_bytes()
    assert resumed != fit(toy, tmp_path / "other", recipe, overrides={"schedule.seed": 1}).read_bytes()


def test_a_damaged_checkpoint_is_named_and_left_as_it_is(toy, tmp_path, monkeypatch):
    recipe, checkpoint = tiny_recipe(schedule__steps=6), FoldFolder(tmp_path, 0).checkpoint
    fit_until_killed(toy, tmp_path, recipe, monkeypatch)
    whole = checkpoint.read_bytes()
    for content in (b"", whole[:3], whole[: len(whole) // 2], bytes(len(whole))):
        checkpoint.write_bytes(content)
        with pytest.raises(CspcaError, match=r"checkpoint\.pt is missing or damaged.*to train fold 0 again"):
            fit(toy, tmp_path, recipe)
        assert checkpoint.read_bytes() == content


def test_a_fold_gives_back_the_memory_of_its_samples_before_the_next_loads(toy, tmp_path, monkeypatch):
    load, loaded, held = Bank.load, [], []

    def watched(*arguments, **options):
        held.append(sum(bank() is not None for bank in loaded))
        bank = load(*arguments, **options)
        loaded.append(weakref.ref(bank))
        return bank

    monkeypatch.setattr(Bank, "load", watched)
    gc.disable()  # as in a long run, in which Python seldom looks at its old objects
    try:
        train(toy.folder, tmp_path, tiny_recipe(), device="cpu", fit_only=True)
    finally:
        gc.enable()
    assert held == [0, 0]
    assert loaded[-1]() is None


def test_a_second_job_on_a_fold_is_refused(toy, tmp_path, monkeypatch):
    save_snapshot = loop._save_snapshot

    def start_other_jobs(folder, state):
        monkeypatch.setattr(loop, "_save_snapshot", save_snapshot)
        with pytest.raises(CspcaError, match="Another job is training fold 0"):
            train(toy.folder, tmp_path, tiny_recipe(), folds=[1, 0], fit_only=True)
        train(toy.folder, tmp_path, tiny_recipe(), folds=[1], fit_only=True)
        save_snapshot(folder, state)

    monkeypatch.setattr(loop, "_save_snapshot", start_other_jobs)
    fit(toy, tmp_path, tiny_recipe())
    assert all(FoldFolder(tmp_path, fold).fit.exists() for fold in (0, 1))


@pytest.mark.parametrize("name", [name for name in RECIPE_NAMES if name.startswith(("default", "paper-2d"))])
def test_a_recipe_lowers_its_loss(toy, tmp_path, name):
    changes = {"schedule.steps": 20, "schedule.batch": 4, "schedule.learning_rate": 0.05, "schedule.snapshots": 1}
    fit(toy, tmp_path, tiny_recipe(name), overrides=changes)
    first, *_, last = (sum(done.losses.values()) for done in FoldFolder(tmp_path, 0).read_fit().rounds)
    assert last < 0.9 * first


def test_a_loss_that_is_not_finite_stops_the_run(toy, tmp_path):
    recipe = tiny_recipe(schedule__steps=10, schedule__learning_rate=1e12, schedule__anneal=False)
    with pytest.raises(CspcaError, match=r"step \d+, because its cross-entropy.* learning rate of 1e\+12"):
        fit(toy, tmp_path, recipe)
    assert not list(tmp_path.rglob("*.safetensors"))


def test_it_starts_with_the_plan_and_writes_its_curves(toy, tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        train(str(toy.folder), str(tmp_path), tiny_recipe(schedule__steps=11), device="cpu", fit_only=True)
    for part in ("Device: CPU", "become scribbles", "fold 0: 11 steps on 2 exams", "for all folds"):
        assert part in caplog.text
    rows = list(csv.DictReader((tmp_path / "folds/0/curves.csv").read_text().splitlines()))
    assert [row["step"] for row in rows] == ["5", "10", "11"]
    assert float(rows[0]["cross-entropy"]) > 0


def test_the_time_left_counts_later_folds_and_not_the_warm_up(monkeypatch, caplog):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=iter([500.0, 510.0]).__next__))
    clock = progress.Progress(0, 100, later_folds=2)
    with caplog.at_level(logging.INFO):
        assert [clock.report(Round(step=step, losses={"a": 1.0})) for step in (5, 10)] == [False, True]
    assert "0:03:00 left, 0:09:40 for all folds" in caplog.text


def test_tensorboard_gets_the_curves_if_it_is_installed(tmp_path, monkeypatch):
    tensorboard, folder = MagicMock(), FoldFolder(tmp_path, 0)
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", tensorboard)
    monkeypatch.setattr(curves, "find_spec", lambda name: name == "tensorboard")
    folder.add_validation(5, {"AP": 0.5})
    curves.draw_curves(folder, [Round(step=5, losses={"Dice": 0.25})])
    calls = tensorboard.SummaryWriter().__enter__().add_scalar.call_args_list
    assert [call.args for call in calls] == [("Dice", 0.25, 5), ("validation AP", 0.5, 5)]


def test_the_plan():
    paper = FoldPlan.of(load_recipe("paper-2d-cb").schedule, samples=1036 * 20, fine_tuning=False)
    assert (paper.steps, len(paper.snapshots), paper.learning_rate(0)) == (129_500, 20, 1e-3)
    schedule = load_recipe("default", {"schedule.fine_tuning_epochs": 10}).schedule
    scratch, tuning = (FoldPlan.of(schedule, samples=64, fine_tuning=flag) for flag in (False, True))
    assert (scratch.steps, tuning.steps, tuning.peak_rate) == (6000, 20, scratch.peak_rate / 4)
    assert scratch.learning_rate(0) < scratch.learning_rate(200) > 100 * scratch.learning_rate(5990)
    assert (scratch.validations, scratch.snapshots) == (tuple(range(600, 6001, 600)), (6000,))


def test_the_weight_average_follows_its_formula_and_is_what_is_kept(toy, tmp_path):
    network = nn.Linear(1, 1, bias=False).requires_grad_(False)
    network.weight.zero_()
    average = WeightAverage(network, 0.75)
    for step, weight in ((100, 4.0), (101, 8.0)):
        network.weight.fill_(weight)
        average.update(step)
    assert (average.network.weight.item(), network.weight.item()) == (0.75 * 1 + 0.25 * 8, 8)
    last, averaged = (fit(toy, tmp_path / str(one), tiny_recipe(schedule__weight_average=one)) for one in (0, 0.9))
    assert last.read_bytes() != averaged.read_bytes()


def test_a_host_that_cannot_compile_goes_on_uncompiled(monkeypatch, caplog):
    def without_a_compiler(*_):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: without_a_compiler)
    learner = Learner(
        network=nn.Linear(1, 1),
        draw=lambda: torch.ones(1),
        loss_terms=lambda network, batch: {"error": (network(batch) - 5).square().sum()},
        samples=1,
        static=True,
    )
    take_step = TrainingStep(learner, tiny_recipe().schedule, compiled=True)
    losses = [take_step(0.1)["error"].item() for _ in range(3)]
    assert losses[0] > losses[1] > losses[2]
    assert caplog.text.count("goes on uncompiled and slower (Failed to find C compiler)") == 1


def test_exams_without_marks_are_scored_but_not_trained_on(toy, variant, tmp_path):
    data = variant(toy, lambda case: {"annotation": Annotation.POSITIVE} if case.name == "toy-1" else {})
    job = Job.of(data.folder, tmp_path)
    assert [case.name for case in job.training_cases(0)] == ["toy-3"]
    assert [case.name for case in job.held_out_cases(1)] == ["toy-1", "toy-3"]


def test_a_network_gets_no_zone_output_that_nothing_would_teach(toy, tmp_path):
    zoned = write_toy_dataset(tmp_path / "zoned", count=2, zones=True)
    assert [Job.of(data.folder, tmp_path / "run").recipe.network.zones for data in (toy, zoned)] == [False, True]


def test_a_nameless_user_fits_on_a_host_without_simpleitk(toy, tmp_path):
    blocked = ["SimpleITK", "picai_eval", "report_guided_annotation", "pydicom", "highdicom", "gdcm", "matplotlib"]
    program = (
        f"import pwd, sys; sys.modules.update(dict.fromkeys({blocked})); pwd.getpwuid = {{}}.__getitem__; "
        "from cspca.cli import main; main()"
    )
    nameless = {key: value for key, value in os.environ.items() if key not in ("USER", "LOGNAME", "USERNAME", "HOME")}
    options = ["--fit-only", "--fold", "0", "--steps", "1", "--set", "schedule.batch=2"]
    command = [sys.executable, "-c", program, "train", toy.folder, "-o", tmp_path, *options]
    subprocess.run(command, check=True, env=nameless)
    weights = safetensors.torch.load_file(FoldFolder(tmp_path, 0).snapshot(1))
    assert all(torch.isfinite(tensor).all() for tensor in weights.values())
