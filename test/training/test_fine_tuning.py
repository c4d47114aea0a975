import json

import pytest
import safetensors.torch

from cspca import CspcaError
from cspca.model.manifest import STARTER_MODEL, read_manifest
from cspca_training.dataset import Annotation, Dataset
from cspca_training.recipe import load_recipe
from cspca_training.train.job import Job
from cspca_training.train.run import FoldFolder
from cspca_training.train.training import train
from toy_dataset import tiny_recipe, write_toy_dataset

BRIEFLY = {"schedule.steps": 2, "schedule.batch": 2}
FIRST_KERNEL = "input_block.conv1.conv.weight"


def test_a_learning_rate_of_zero_changes_nothing_and_reports_no_difference(format_1, variant, tmp_path):
    phantoms, tmp_path = Dataset.open(format_1 / "dataset"), tmp_path / "run"
    scribbled = variant(phantoms, lambda case: {"annotation": Annotation.SCRIBBLES} if case.positive else {})
    model = train(scribbled.folder, tmp_path, overrides=BRIEFLY | {"schedule.learning_rate": 0}, init="starter")
    tuned, before = (safetensors.torch.load_file(one / "fold-1.safetensors") for one in (model, STARTER_MODEL))
    assert all(tuned[name].equal(tensor) for name, tensor in before.items())
    text = (tmp_path / "comparison.txt").read_text()
    assert text.endswith("no difference between the new model and starter.\n")
    assert "2 of 2 exams are simulated" in text and text.index("scribbles") < text.index("AUROC")
    differences = json.loads((tmp_path / "comparison.json").read_text())["differences"]
    assert differences["touch_ap"]["first"] > 0
    assert {one["value"] for one in differences.values()} == {0}
    assert (tmp_path / "comparison.png").stat().st_size > 5000


def test_fine_tuning_moves_the_weights_and_the_batch_statistics_from_the_models(toy, tmp_path):
    train(toy.folder, tmp_path, overrides=BRIEFLY, folds=[1], init="starter", fit_only=True)
    tuned = FoldFolder(tmp_path, 1).read_snapshot(2)
    before = safetensors.torch.load_file(STARTER_MODEL / "fold-1.safetensors")
    assert 0 < (tuned[FIRST_KERNEL] - before[FIRST_KERNEL]).abs().max() < 0.002
    assert not tuned["input_block.norm1.running_mean"].equal(before["input_block.norm1.running_mean"])


@pytest.mark.parametrize("zone_masks", [False, True])
def test_only_zone_masks_change_the_zone_output(with_zones, tmp_path, zone_masks):
    dataset = write_toy_dataset(tmp_path / "dataset", zones=zone_masks)
    overrides = BRIEFLY | {"schedule.learning_rate": 0.1}
    train(dataset.folder, tmp_path / "run", overrides=overrides, folds=[0], init=with_zones, fit_only=True)
    tuned = FoldFolder(tmp_path / "run", 0).read_snapshot(2)
    before = safetensors.torch.load_file(with_zones / "fold-0.safetensors")
    for name in ("output_block.conv.conv.weight", "output_block.conv.conv.bias"):
        has_moved = [not new.equal(old) for new, old in zip(tuned[name], before[name], strict=True)]
        assert has_moved == [True, True, True, zone_masks]


def test_a_model_is_fine_tuned_with_its_own_recipe_and_length(hashed, run, tmp_path):
    recipe = Job.of(hashed.folder, tmp_path, init=run / "model", overrides={"schedule.seed": 7}).recipe
    assert (recipe.network.filters, recipe.schedule.steps, recipe.schedule.seed) == ((4, 4, 4), None, 7)


def test_another_network_is_refused_before_the_run_starts(toy, run, format_1, tmp_path):
    with pytest.raises(CspcaError, match="to fine-tune it with its own recipe"):
        train(toy.folder, tmp_path / "run", load_recipe("paper-2d-cb"), init=run / "model")
    with pytest.raises(CspcaError, match="--set that it was trained with"):
        train(toy.folder, tmp_path / "run", init=format_1 / "run/model")
    assert not (tmp_path / "run").exists()


def test_each_fold_starts_from_the_member_that_has_not_seen_its_exams(hashed, run, variant, tmp_path):
    swapped = variant(hashed, lambda case: {"fold": 1 - case.fold, "patient": f"renamed-{case.patient}"})
    job = Job.of(swapped.folder, tmp_path, tiny_recipe(), init=run / "model")
    assert [job.initial_member(fold).fold for fold in (0, 1)] == [1, 0]


def test_exams_that_the_initial_model_trained_on_judge_nothing(hashed, run, variant, tmp_path):
    mixed = variant(hashed, lambda case: {"fold": int(case.positive)})
    manifest = read_manifest(train(mixed.folder, tmp_path, tiny_recipe(), folds=[0], init=run / "model"))
    assert "1 of 2 held-out exams are left out" in (tmp_path / "comparison.txt").read_text()
    assert json.loads((tmp_path / "comparison.json").read_text())["cases"] == 1
    assert manifest.threshold.evidence.negatives <= 1
    assert manifest.provenance.real_exams == 4
