from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch

from cspca.imaging.geometry import Box, Region
from cspca.imaging.working import Tissue
from cspca.pipeline.grid import to_working_grid
from cspca.pipeline.normalisation import central_box, grid_centre, network_input
from cspca.readers.scans import read_exam
from cspca_training.dataset import Annotation, Dataset, GlandSource
from cspca_training.labels import classes as marks
from cspca_training.labels.scribbles import scribble_lesions
from cspca_training.preparation.preparing import prepare
from cspca_training.recipe import RECIPE_NAMES, Strategy, load_recipe
from cspca_training.sampling.bank import Bank
from cspca_training.sampling.sampler import Sampler
from toy_dataset import toy_case

CPU = torch.device("cpu")


def draw(dataset, recipe, *, size, cases=None):
    torch.manual_seed(0)
    return Sampler(Bank.load(dataset, cases or dataset.cases, recipe, CPU), recipe, size=size).draw()


def whole_marks(case, labels, name):
    marked = marks.case_marks(case, labels, load_recipe(name), Box((0, 0, 0), case.grid.shape))
    return marked.flags & marks.LABEL, marked.absent


def test_training_and_inference_see_the_same_tensor(shared, real_scans, tmp_path):
    (tmp_path / "exams").mkdir()
    for patient in ("11373", "10310"):
        (tmp_path / "exams" / patient).symlink_to(shared / "data/exams" / patient)
    prepare(tmp_path / "exams", tmp_path / "data", labels=shared / "data/picai_labels", workers=1)
    dataset, exam = Dataset.open(tmp_path / "data"), to_working_grid(read_exam(**real_scans))
    case = next(case for case in dataset.cases if case.positive)

    recipe = load_recipe("paper-2d-cb")
    expected = network_input(exam, recipe.view, central_box(exam), centre=grid_centre(exam))
    np.testing.assert_array_equal(Bank.load(dataset, [case], recipe, CPU).scans[:, 0], expected.astype(np.float16))

    recipe, centre = load_recipe("default"), dataset.labels(case).gland.centroid
    box = Box.about([grid_centre(exam)[0], *centre[1:]], (case.grid.shape[0], 160, 160))
    expected = network_input(exam, recipe.view, box, centre=centre)
    np.testing.assert_array_equal(Bank.load(dataset, [case], recipe, CPU).scans[:, 0], expected.astype(np.float16))


def test_the_papers_weak_labels_are_one_circle_a_class_and_slice():
    case, _, labels = toy_case(0)
    flags, absent = whole_marks(case, labels, "paper-2d-cb")
    assert set(np.unique(flags)) == {0, marks.GLAND, marks.LESION}
    for label, tissue, truth in (
        (marks.GLAND, Tissue.GLAND, labels.gland),
        (marks.LESION, Tissue.LESION, labels.lesion),
    ):
        areas = (flags == label).sum(axis=(1, 2))
        assert areas.max() == 29
        assert not ((flags == label) & ~truth.dense(case.grid.shape)).any()
        np.testing.assert_array_equal(absent[:, tissue], areas == 0)


@pytest.mark.parametrize("name", ["default", "paper-2d-cb"])
def test_slices_that_a_reader_skipped_are_unknown(name):
    case, _, labels = toy_case(0)
    strokes = scribble_lesions(labels.lesion, Strategy.RANDOM_VALID, seed=0).dense(case.grid.shape)
    strokes[np.arange(len(strokes)) != 4] = False
    case = msgspec.structs.replace(case, annotation=Annotation.SCRIBBLES)
    labels = replace(labels, lesion=Region.of(strokes), lesion_free=np.zeros(len(strokes), dtype=bool))
    flags, absent = whole_marks(case, labels, name)
    np.testing.assert_array_equal(flags == marks.LESION, strokes)
    assert not absent[:, Tissue.LESION].any()
    assert not (np.delete(flags, 4, axis=0) & marks.NOT_LESION)[
        np.delete(labels.gland.dense(flags.shape), 4, axis=0)
    ].any()


def test_a_scribbled_gland_leaves_its_surroundings_unlabelled():
    case, _, labels = toy_case(2)
    stroke = Region.of(np.ones((1, 1, 9), dtype=bool), (4, 96, 92))
    case = msgspec.structs.replace(case, gland_source=GlandSource.SCRIBBLES)
    flags, absent = whole_marks(case, replace(labels, gland=stroke), "default")
    assert (flags == marks.GLAND).sum() == 9
    assert not (flags == marks.BACKGROUND)[labels.gland.dense(flags.shape)].any()
    assert flags[4, 0, 0] == marks.BACKGROUND and not absent[:, Tissue.GLAND].any()


def test_samples_with_and_without_lesions_are_balanced(toy):
    targets = draw(toy, load_recipe("paper-2d-cb"), size=400).targets
    assert targets.present[:, Tissue.LESION].float().mean() == pytest.approx(0.5, abs=0.06)
    assert (targets.present != targets.absent)[:, 1:].all()


def test_inserted_lesions_are_scribbled_and_restrict_diffusion(toy):
    negatives = [case for case in toy.cases if not case.positive]
    batch = draw(toy, load_recipe("default", {"augment": False}), size=64, cases=negatives)
    background, gland, lesion = batch.targets.allowed.unbind(dim=1)
    scribbles, adc = lesion & ~gland & ~background, batch.inputs[:, 1].flatten(1)
    assert 0.35 < scribbles.any(dim=1).float().mean() < 0.65
    assert scribbles.sum(dim=1).max() == 29
    assert not (scribbles.any(dim=1) & batch.targets.absent[:, Tissue.LESION]).any()
    assert adc[scribbles].median() < 1.1 < adc[gland & ~lesion].median()


def test_augmentation_keeps_labels_on_their_tissue_and_sometimes_drops_high_b(toy):
    batch = draw(toy, load_recipe("default", {"insertion": None}), size=48)
    background, gland, lesion = batch.targets.allowed.unbind(dim=1)
    t2w, _, hbv = batch.inputs.flatten(2).unbind(dim=1)
    assert t2w[gland & ~lesion].median() > 1.5 * t2w[background & ~gland].median()
    assert 0.1 < (hbv == 0).all(dim=1).float().mean() < 0.55


@pytest.mark.parametrize("name", RECIPE_NAMES)
def test_drawing_never_waits_for_the_device(toy, name):
    """The meta device has no values, so it fails on anything that would break a CUDA graph by reading one."""
    recipe = load_recipe(name)
    batch = Sampler(Bank.load(toy, toy.cases[:1], recipe, torch.device("meta")), recipe, size=2).draw()
    assert batch.targets.allowed.shape == (2, 3, batch.inputs[0, 0].numel())


def test_a_lesion_may_bulge_from_a_model_labelled_gland():
    case, _, labels = toy_case(0)
    gland = Region(labels.gland.box, labels.gland.mask & ~labels.lesion.within(labels.gland.box))
    flags, _ = whole_marks(
        msgspec.structs.replace(case, gland_source=GlandSource.MODEL), replace(labels, gland=gland), "default"
    )
    assert not (flags & marks.NOT_LESION)[labels.lesion.dense(flags.shape)].any()


def test_without_any_lesion_free_slice_lesions_are_inserted_beside_scribbles(toy, monkeypatch):
    case, _, labels = toy_case(0)
    point = Region.of(np.ones((1, 1, 1), dtype=bool), labels.lesion.centroid.round())
    labels = replace(labels, lesion=point, lesion_free=np.zeros_like(labels.lesion_free))
    monkeypatch.setattr(Dataset, "labels", lambda *_: labels)
    scribbled = msgspec.structs.replace(case, annotation=Annotation.SCRIBBLES)
    targets = draw(toy, load_recipe("default", {"augment": False}), size=32, cases=[scribbled]).targets
    areas = (~targets.allowed[:, : Tissue.LESION].any(dim=1)).sum(dim=1)
    assert (areas == 1).any() and (areas > 1).any()
    assert not targets.absent[:, Tissue.LESION].any()
