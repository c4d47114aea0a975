import logging
from dataclasses import replace
from types import SimpleNamespace

import pytest

from cspca import Detector
from cspca.model.manifest import read_manifest
from cspca.model.ranking import Ranking
from cspca.phantom import phantom
from cspca.writers.result import read_result
from cspca_training.train import job as jobs
from cspca_training.train.calibration import EnsembleTrend
from cspca_training.train.finishing import assembly, scoring, validation
from cspca_training.train.finishing.description import describe_model
from cspca_training.train.fitting import plan
from cspca_training.train.job import Job
from cspca_training.train.run import FoldFolder
from cspca_training.train.training import train
from toy_dataset import tiny_recipe


def test_separate_jobs_end_in_one_model_and_its_out_of_fold_results(hashed, run):
    manifest = Detector.load(run / "model").manifest
    assert (manifest.name, [member.fold for member in manifest.members]) == ("first", [0, 1])
    assert (manifest.provenance.real_exams, manifest.provenance.real_positive_exams) == (4, 2)
    assert manifest.threshold.evidence.aimed_sensitivity == tiny_recipe().sensitivity
    for case in hashed.cases:
        assert read_result(run / "oof" / case.name / "result.json").model == manifest.identity([case.fold])
    assert all((run / "folds/0" / name).stat().st_size > 5000 for name in ("curves.png", "overlays.png"))


def test_a_finished_run_is_left_alone(hashed, run):
    before = {path: path.stat().st_mtime_ns for path in run.rglob("[!.]*.*")}
    assert train(hashed.folder, run, tiny_recipe(), device="cpu") == run / "model"
    assert {path: path.stat().st_mtime_ns for path in run.rglob("[!.]*.*")} == before


def test_a_released_run_resumes_with_its_own_command(format_1, caplog):
    name = read_manifest(format_1 / "run/model").provenance.recipe
    with caplog.at_level(logging.INFO):
        model = train(format_1 / "dataset", format_1 / "run", name, overrides={"schedule.steps": 400}, device="cpu")
    assert "fold 0: resuming from step 375" in caplog.text
    assert read_manifest(model).identity().folds == (0, 1)


def test_a_fold_is_validated_as_it_trains_or_else_when_it_is_finished(toy, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(plan, "STEPS_BETWEEN_VALIDATIONS", 1)
    monkeypatch.setattr(assembly, "_write", lambda *_: None)
    monkeypatch.setattr(assembly, "read_manifest", lambda _: None)
    monkeypatch.setattr(assembly, "_report", lambda *_: None)
    recipe = tiny_recipe(schedule__steps=4, schedule__validations=2)
    with caplog.at_level(logging.INFO):
        train(toy.folder, tmp_path / "whole", recipe, folds=[0], device="cpu")
    assert caplog.text.index("step 2 on 2 held-out exams") < caplog.text.index("step 4 of 4")
    assert "validation gland Dice" in (tmp_path / "whole/folds/0/curves.csv").read_text()

    whole, split = FoldFolder(tmp_path / "whole", 0), FoldFolder(tmp_path / "split", 0)
    train(toy.folder, split.run, recipe, folds=[0], device="cpu", fit_only=True)
    assert not split.read_validations()
    train(toy.folder, split.run, recipe, folds=[0], device="cpu")
    assert split.read_validations() == whole.read_validations()
    assert split.snapshot(4).read_bytes() == whole.snapshot(4).read_bytes()


@pytest.mark.parametrize(("scores", "kept"), [([0.2, 0.7, 0.4], 2), ([None] * 3, 3), ([0.5, 0.5, 0.1], 2)])
def test_the_best_snapshot_is_chosen(toy, tmp_path, monkeypatch, scores, kept):
    given = iter(scores)
    figures = {"auroc": None, "ap": None, "touch_ap": None, "gland_dice": None, "cases": ()}
    monkeypatch.setattr(validation, "measure", lambda *_: SimpleNamespace(headline=next(given), **figures))
    monkeypatch.setattr("cspca_training.train.curves.find_spec", lambda _: None)
    recipe = tiny_recipe("paper-2d-cb", schedule__steps=3, schedule__snapshots=3)
    train(toy.folder, tmp_path, recipe, folds=[0], device="cpu", fit_only=True)
    assert validation.choose_snapshot(Job.of(toy.folder, tmp_path, recipe), 0).step == kept


def scored_by_hand(job, detector, top_scores):
    """Each case with one candidate, which has the given score."""
    findings = detector.predict_exam(phantom().exam).findings
    top = findings.candidates[0]
    return [
        validation.CaseFindings(
            case,
            replace(findings, candidates=(replace(top, features=replace(top.features, network_score=score)),)),
            detector.identity,
        )
        for case, score in zip(job.dataset.cases, top_scores, strict=True)
    ]


def test_a_folds_results_take_the_other_folds_threshold(hashed, run, detector):
    job = Job.of(hashed.folder, run, tiny_recipe())
    found = scored_by_hand(job, detector, [0.5, 0.875, 0.25, 0.625])  # positive, positive, negative, negative
    manifest = scoring.with_scoring(job, describe_model(job, {0: 2, 1: 2}), found, for_ensemble=True)
    evidence = manifest.threshold.evidence
    assert (manifest.threshold.score, evidence.detected, evidence.cleared) == (0.375, 2, 1)
    results = dict(assembly._out_of_fold(job, manifest, {0: found[0::2], 1: found[1::2]}, found))
    assert [results[case.name].threshold.score for case in hashed.cases] == [0.75, 0.375, 0.75, 0.375]
    assert [results[case.name].lesions[0].suspicious for case in hashed.cases] == [False, True, False, True]


def test_simulated_exams_calibrate_no_probability_and_their_threshold_says_so(toy, run, detector, monkeypatch):
    given = []
    monkeypatch.setattr(scoring, "fit_calibration", lambda exams, trend: given.extend(exams))
    job = Job.of(toy.folder, run, tiny_recipe())
    found = scored_by_hand(job, detector, [0.9, 0.8, 0.2, 0.1])
    manifest = scoring.with_scoring(job, describe_model(job, {0: 2}), found, for_ensemble=True)
    assert (given, manifest.threshold.evidence.cases) == ([], "simulated held-out exams")


@pytest.mark.parametrize("are_enough", [False, True])
def test_the_initial_ranking_stays_only_where_none_can_be_tested(monkeypatch, are_enough):
    monkeypatch.setattr(scoring, "are_enough", lambda _: are_enough)
    monkeypatch.setattr(scoring, "fit_ranking", lambda _: None)
    initial = SimpleNamespace(manifest=SimpleNamespace(ranking=Ranking(intercept=0, weights=(1, -1, 0, 0))))
    assert scoring._ranking(SimpleNamespace(initial=initial), []) == (None if are_enough else initial.manifest.ranking)


def test_held_back_exams_train_no_fold_and_calibrate_the_ensemble(hashed, run, monkeypatch):
    recipe = tiny_recipe(held_back_share=0.25)
    assert not Job.of(hashed.folder, run, recipe).held_back_cases
    for module in (jobs, scoring):
        monkeypatch.setattr(module, "LEAST_HELD_BACK", 1)
    job = Job.of(hashed.folder, run, recipe)
    (case,) = job.held_back_cases
    assert case not in job.training_cases(0) + job.training_cases(1)
    manifest = describe_model(job, {0: 2, 1: 2})
    assert case.voxel_hash not in manifest.provenance.voxel_hashes

    trends, trend = [], EnsembleTrend(slope=0.5)
    monkeypatch.setattr(scoring, "fit_trend", lambda members, ensemble: trend if len(members[0]) == 2 else None)
    monkeypatch.setattr(scoring, "fit_calibration", lambda exams, trend: trends.append(trend))
    for flag in (True, False):
        scoring.with_scoring(job, manifest, [], for_ensemble=flag)
    assert trends == [trend, None]
