"""From a data set to batches."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch

from cspca.detector import Detector
from cspca.imaging.geometry import Box, Region
from cspca.imaging.working import Tissue
from cspca.model.ensemble import Ensemble
from cspca.model.graph import Graph
from cspca.model.manifest import STARTER_MODEL, read_manifest
from cspca.pipeline import search
from cspca.readers.scans import read_exam
from cspca_training.dataset import Annotation, Dataset
from cspca_training.network.dynunet import build_network
from cspca_training.network.export import stored_weights, trace_layers
from cspca_training.preparation.preparing import prepare
from cspca_training.recipe import RECIPE_NAMES, load_recipe
from cspca_training.recipes.sections import Insertion
from cspca_training.sampling import store
from cspca_training.sampling.bank import Bank
from cspca_training.sampling.mix import Mix
from cspca_training.sampling.sampler import Batch, Sampler
from cspca_training.simulation.cohort import simulate
from toy_dataset import tiny_recipe, toy_case

CPU = torch.device("cpu")


def draw(dataset, recipe, *, size, cases=None):
    torch.manual_seed(0)
    return Sampler(Bank.load(dataset, cases or dataset.cases, recipe, CPU), recipe, size=size).draw()


def marked_lesion(batch):
    return ~batch.targets.allowed[:, : Tissue.LESION].any(dim=1)


def healthy_gland(batch):
    return ~batch.targets.allowed[:, Tissue.BACKGROUND] & batch.targets.lesion_free


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    simulate(folder / "exams", count=2, positive_share=0.5, workers=1)
    prepare(folder / "exams", folder / "dataset", workers=1)
    return folder


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("default", {}),
        ("default", {"view__neighbours": 1}),
        ("challenge", {}),
        ("paper-3d-cb", {"view__neighbours": 2}),
    ],
)
def test_training_and_inference_see_the_same_tensor(cohort, monkeypatch, name, changes):
    """The detector reads the scans' own files. Only its search for the gland is given the answer."""
    recipe = tiny_recipe(name, augment=False, **changes)
    dataset = Dataset.open(cohort / "dataset").at(recipe.view.spacing)
    case, network = dataset.cases[0], build_network(recipe)
    gland = dataset.labels(case).gland
    bank = Bank.load(dataset, [case], recipe, CPU)
    samples = Batch.of(bank.gather(torch.arange(len(bank.catalogue.rows))), recipe).inputs

    shown, probabilities = [], Ensemble.probabilities
    monkeypatch.setattr(search, "locate_gland", lambda *_: gland)
    monkeypatch.setattr(
        Ensemble, "probabilities", lambda self, batch: shown.append(batch) or probabilities(self, batch)
    )
    graph = Graph(view=recipe.view, layers=trace_layers(network))
    manifest = msgspec.structs.replace(read_manifest(STARTER_MODEL), graphs=(graph,))
    scans = {scan: next(cohort.glob(f"exams/images/*/{case.name}_{scan}.mha")) for scan in ("t2w", "adc", "hbv")}
    detector = Detector.of(manifest, {0: stored_weights(network)}, device=CPU)
    window = detector.predict_exam(read_exam(**scans)).findings.window

    inferred = shown[0][0] if recipe.view.dimensions == 3 else shown[0].swapaxes(0, 1)
    middle = int(gland.centroid[0])
    trained, patch = samples[0].numpy(), window
    if name != "paper-3d-cb":
        trained = samples[middle].numpy().reshape(-1, *recipe.patch_shape)
        patch = Box((middle, *Box.about(gland.centroid, recipe.patch_shape).start[1:]), recipe.patch_shape)
    patch = patch.shifted(np.negative(window.start))
    overlap = patch.cut(np.ones(window.shape, dtype=bool))
    assert overlap.mean() > 0.4 and trained.std() > 0.1
    np.testing.assert_array_equal(trained[:, overlap], patch.cut(inferred.astype(np.float16))[:, overlap])


def test_all_that_is_simulated_fades_as_real_lesions_grow_in_number():
    few, many = (Mix.of(Insertion(), positive_exams=count, healthy=1, other=1) for count in (0, 340))
    assert sum(few.shares) == pytest.approx(1) and sum(many.shares) == pytest.approx(1)
    assert many.benign_findings / few.benign_findings == pytest.approx(many.simulated_lesions / few.simulated_lesions)
    assert str(many) == (
        "6 % simulated lesions, 2 % simulated benign findings, 30 % healthy gland, 44 % real lesions, "
        "18 % no gland or not read"
    )


def test_a_few_samples_without_gland_do_not_fill_the_batches():
    assert Mix.of(Insertion(), positive_exams=340, healthy=5000, other=5).other < 0.002


def test_a_batch_holds_what_its_mix_says(toy):
    recipe = load_recipe("default", {"augment": False, "insertion.even_at": 2})
    sampler = Sampler(Bank.load(toy, toy.cases, recipe, CPU), recipe, size=40)
    present = sampler.draw().targets.present
    assert sampler.mix.shares == pytest.approx((0.25, 0.0975, 0.2275, 0.25, 0.175))
    assert 17 <= present[:, Tissue.LESION].sum() <= 20  # a slice may miss its simulated lesion
    assert (~present[:, Tissue.GLAND]).sum() == 7


def test_the_papers_samples_with_and_without_lesions_are_balanced(toy):
    targets = draw(toy, load_recipe("paper-2d-cb"), size=20).targets
    assert targets.present[:, Tissue.LESION].sum() == 10
    assert (targets.present != targets.absent)[:, 1:].all()


@pytest.mark.parametrize("adc_unit", [1000, 2000])
def test_inserted_lesions_are_scribbled_and_restrict_diffusion(toy, adc_unit):
    recipe = load_recipe("default", {"augment": False, "view.normalisation.adc_unit": adc_unit})
    batch = draw(toy, recipe, size=32, cases=[case for case in toy.cases if not case.positive])
    scribbles, adc = marked_lesion(batch), adc_unit * batch.inputs[:, 1].flatten(1)
    assert 13 <= scribbles.any(dim=1).sum() <= 16 and scribbles.sum(dim=1).max() == 29
    assert not (scribbles.any(dim=1) & batch.targets.absent[:, Tissue.LESION]).any()
    assert 500 < adc[scribbles].median() < 1100 < adc[healthy_gland(batch)].median()
    beside = scribbles.roll(4, dims=1)
    assert batch.targets.allowed[:, Tissue.LESION][beside].all()


def test_whole_masks_are_learnt_beside_inserted_lesions_and_scribbled_cases(toy, monkeypatch):
    recipe = tiny_recipe("challenge", augment=False, insertion__even_at=2, patch_mm=[48, 48, 24])
    scribbled, labels = msgspec.structs.replace(toy.cases[0], annotation=Annotation.SCRIBBLES), Dataset.labels

    def one_point(dataset, case):
        whole = labels(dataset, case)
        point = Region.of(np.ones((1, 1, 1), dtype=bool), whole.lesion.centroid.round() if case.positive else 0)
        unread = np.zeros_like(whole.lesion_free)
        return replace(whole, lesion=point, lesion_free=unread) if case.name == scribbled.name else whole

    monkeypatch.setattr(Dataset, "labels", one_point)
    batch = draw(toy, recipe, size=24, cases=[scribbled, *toy.cases[1:3]])
    volumes, targets = marked_lesion(batch).sum(dim=1), batch.targets
    undecided = (targets.allowed.sum(dim=1) > 1).any(dim=1)
    assert (volumes[:6] > 100).all() and (volumes[6:] > 100).any() and (volumes == 1).any()
    assert torch.equal(undecided, volumes == 1) and torch.equal(targets.present[:, Tissue.LESION], volumes == 1)


def test_without_any_lesion_free_slice_findings_are_inserted_beside_scribbles(toy, monkeypatch):
    case, _, labels = toy_case(0)
    point = Region.of(np.ones((1, 1, 1), dtype=bool), labels.lesion.centroid.round())
    labels = replace(labels, lesion=point, lesion_free=np.zeros_like(labels.lesion_free))
    monkeypatch.setattr(Dataset, "labels", lambda *_: labels)
    scribbled = msgspec.structs.replace(case, annotation=Annotation.SCRIBBLES)
    batch = draw(toy, load_recipe("default", {"augment": False}), size=32, cases=[scribbled])
    assert (marked_lesion(batch).sum(dim=1) > 1).any() and healthy_gland(batch).any()
    assert not batch.targets.absent[:, Tissue.LESION].any()


def test_augmentation_keeps_marks_on_their_tissue_and_is_the_same_at_any_spacing(toy):
    areas = []
    for spacing in (1.0, 0.5):
        recipe = load_recipe("default", {"insertion": None, "view.spacing": [spacing, spacing, 3]})
        batch = draw(toy, recipe, size=8, cases=toy.cases[2:3])
        t2w, gland = batch.inputs[:, 0].flatten(1), healthy_gland(batch)
        assert t2w[gland].median() > 1.5 * t2w[~batch.targets.allowed[:, Tissue.GLAND]].median()
        areas.append(gland.sum(dim=1) * spacing**2)
    torch.testing.assert_close(*areas, rtol=0.05, atol=10)


def test_the_recipe_holds_all_of_augmentations_strength(toy):
    recipe = load_recipe("default", {"insertion": None})
    none = {field: 0 for field in recipe.augmentation.__struct_fields__ if field != "noise_levels"}
    still = load_recipe(recipe, {"augmentation": none})
    expected = draw(toy, load_recipe(recipe, {"augment": False}), size=8).inputs
    torch.testing.assert_close(draw(toy, still, size=8).inputs, expected, atol=1e-4, rtol=0)
    assert not draw(toy, load_recipe(still, {"augmentation.drop_high_b": 1}), size=8).inputs[:, 2].any()


@pytest.mark.parametrize("framing", ["central", "gland"])
@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("augment", [False, True])
def test_the_choices_of_a_view_are_independent(toy, framing, dimensions, augment):
    view = {"framing": framing, "dimensions": dimensions, "neighbours": 1, "spacing": [2, 2, 3]}
    recipe = tiny_recipe(view=view, augment=augment, insertion={} if framing == "gland" else None)
    batch = draw(toy, recipe, size=2, cases=toy.cases[1:3])
    assert batch.inputs.shape == (2, recipe.view.channels, *recipe.patch_shape[-dimensions:])
    assert build_network(recipe)(batch.inputs).flatten(2)[:, :3].shape == batch.targets.allowed.shape


@pytest.mark.parametrize("name", ["default", "challenge"])
def test_a_bank_that_does_not_fit_streams_the_same_batches_and_leaves_no_file(toy, tmp_path, monkeypatch, name):
    recipe, cases = tiny_recipe(name), toy.cases[1:3]
    expected = draw(toy, recipe, size=4, cases=cases)
    monkeypatch.setattr(store, "MEMORY_SHARE", 0)
    bank = Bank.load(toy, cases, recipe, CPU, scratch=tmp_path)
    torch.manual_seed(0)
    streamed = Sampler(bank, recipe, size=4).draw()
    assert bank.streams and not any(tmp_path.iterdir())
    assert torch.equal(streamed.inputs, expected.inputs) and torch.equal(
        streamed.targets.allowed, expected.targets.allowed
    )


@pytest.mark.parametrize("name", [name for name in RECIPE_NAMES if "boxes" not in name])
def test_drawing_never_waits_for_the_device(toy, name):
    """The meta device has no values, so it fails on anything that would break a CUDA graph by reading one."""
    recipe = load_recipe(name)
    batch = Sampler(Bank.load(toy, toy.cases[:1], recipe, torch.device("meta")), recipe, size=2).draw()
    assert batch.targets.allowed.shape == (2, 3, batch.inputs[0, 0].numel())
