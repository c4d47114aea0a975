"""Which classes a voxel may be, for each kind of annotation."""

import random
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch

from cspca.imaging.geometry import NOTHING, Box, Region
from cspca.imaging.working import Tissue, working_grid
from cspca_training.dataset import Annotation, GlandSource, Labels
from cspca_training.labels import classes
from cspca_training.labels.masks import read_lesion_mask, read_mask
from cspca_training.labels.notes import label_notes
from cspca_training.labels.picai_labels import read_picai_labels
from cspca_training.recipe import Strategy, load_recipe
from toy_dataset import GRID, ball, toy_case

WHOLE = Box((0, 0, 0), GRID.shape)
POSITIVE, _, LABELS = toy_case(0)
GLAND, LESION = LABELS.gland.dense(GRID.shape), LABELS.lesion.dense(GRID.shape)
SCRIBBLED = msgspec.structs.replace(POSITIVE, annotation=Annotation.SCRIBBLES)
POINT = (4, 96, 112)
"""Near the gland's edge."""
ONE_POINT = replace(LABELS, lesion=Region.of(ball(POINT, 0)), lesion_free=np.zeros(GRID.shape[0], dtype=bool))


class Known:
    def __init__(self, case, labels, recipe="default", box=WHOLE, far_side_healthy=False, **overrides):
        marked = classes.case_marks(
            case, labels, load_recipe(recipe, overrides), box, far_side_healthy=far_side_healthy
        )
        self.allowed = classes.allowed_classes(torch.from_numpy(marked.marks)[None])[0].numpy()
        self.may_be_lesion, self.absent = self.allowed[Tissue.LESION], marked.absent
        self.lesion_free = marked.marks & classes.KNOWN_NOT_LESION > 0
        assert self.allowed.any(axis=0).all()

    def only(self, tissue):
        return self.allowed[tissue] & (self.allowed.sum(axis=0) == 1)


def test_the_papers_weak_labels_are_one_circle_a_class_and_slice():
    known = Known(POSITIVE, LABELS, "paper-2d-cb")
    assert (known.allowed.all(axis=0) | known.only(Tissue.GLAND) | known.only(Tissue.LESION)).all()
    for tissue, truth in ((Tissue.GLAND, GLAND), (Tissue.LESION, LESION)):
        areas = known.only(tissue).sum(axis=(1, 2))
        assert areas.max() == 29 and not (known.only(tissue) & ~truth).any()
        np.testing.assert_array_equal(known.absent[:, tissue], areas == 0)


def test_a_scribbled_slice_leaves_open_the_gland_its_margin_and_the_scribbles_reach():
    known = Known(SCRIBBLED, ONE_POINT)
    edge = np.flatnonzero(GLAND[4].any(axis=0))[0]
    assert known.may_be_lesion[GLAND | ball(POINT, 12)].all()
    assert np.flatnonzero(known.may_be_lesion[4].any(axis=0))[[0, -1]].tolist() == [edge - 6, POINT[2] + 12]
    assert not known.allowed[Tissue.BACKGROUND][GLAND].any() and not known.allowed[Tissue.GLAND][~GLAND].any()


def test_with_nothing_but_scribbles_the_far_side_of_a_scribbled_slice_counts_as_healthy():
    known = Known(SCRIBBLED, ONE_POINT, far_side_healthy=True)
    far_side = GLAND & ~ball(POINT, classes.FAR_SIDE_MM) & (np.arange(len(GLAND)) == POINT[0])[:, None, None]
    np.testing.assert_array_equal(known.only(Tissue.GLAND), far_side)
    assert far_side.any() and known.lesion_free[far_side].all()


def test_hard_negatives_come_only_from_slices_without_lesion():
    lesion_free = Known(POSITIVE, LABELS).lesion_free
    np.testing.assert_array_equal(lesion_free.all(axis=(1, 2)), ~LESION.any(axis=(1, 2)))
    np.testing.assert_array_equal(lesion_free.any(axis=(1, 2)), ~LESION.any(axis=(1, 2)))


@pytest.mark.parametrize("recipe", ["default", "challenge", "paper-2d-cb"])
@pytest.mark.parametrize("annotation", [Annotation.SCRIBBLES, Annotation.MODEL_SCRIBBLES])
def test_slices_that_a_reader_skipped_are_unknown(recipe, annotation):
    known = Known(msgspec.structs.replace(POSITIVE, annotation=annotation), ONE_POINT, recipe)
    np.testing.assert_array_equal(known.only(Tissue.LESION), ball(POINT, 0))
    assert known.may_be_lesion[GLAND].all()
    assert not known.absent[:, Tissue.LESION].any() and not known.lesion_free.any()


@pytest.mark.parametrize("recipe", ["default", "paper-2d-cb"])
def test_a_rejected_candidate_is_known_not_to_be_lesion(recipe):
    rejected = ball((5, 96, 85), 4)
    known = Known(SCRIBBLED, replace(ONE_POINT, benign=Region.of(rejected)), recipe)
    np.testing.assert_array_equal(known.lesion_free, rejected)
    assert not known.may_be_lesion[rejected].any()


@pytest.mark.parametrize("recipe", ["challenge", "paper-2d-supervised"])
def test_whole_masks_give_each_voxel_one_class_and_no_hard_negatives_at_the_outline(recipe):
    known = Known(POSITIVE, LABELS, recipe)
    np.testing.assert_array_equal(known.allowed, [~GLAND & ~LESION, GLAND & ~LESION, LESION])
    assert not known.lesion_free[np.roll(LESION, 3, axis=2)].any()
    assert known.lesion_free[:, :, :70].all()


def test_a_readers_own_scribbles_take_the_place_of_drawn_ones():
    own = ball(LABELS.lesion.centroid.round(), 1)
    known = Known(POSITIVE, replace(LABELS, scribbles=Region.of(own)))
    np.testing.assert_array_equal(known.only(Tissue.LESION), own)
    assert known.may_be_lesion[LESION].all()


def test_a_scribbled_gland_leaves_its_surroundings_open():
    case, _, labels = toy_case(2)
    stroke = Region.of(np.ones((1, 1, 9), dtype=bool), (4, 96, 92))
    known = Known(msgspec.structs.replace(case, gland_source=GlandSource.SCRIBBLES), replace(labels, gland=stroke))
    assert known.only(Tissue.GLAND).sum() == 9
    assert known.allowed[Tissue.GLAND][labels.gland.dense(GRID.shape)].all()
    assert known.only(Tissue.BACKGROUND)[4, 0, 0] and not known.absent[:, Tissue.GLAND].any()


def test_the_plan_says_when_whole_masks_become_scribbles(toy):
    (scribbled,) = label_notes(toy, toy.cases, load_recipe("challenge", {"scribbles": "random-valid"}))
    assert "masks of 2 exams become scribbles, which keep about 3" in scribbled and "scribbles=none" in scribbled
    assert label_notes(toy, toy.cases, load_recipe("challenge")) == [
        "The whole lesion masks of 2 exams are learnt from."
    ]
    assert "Add negative exams" in label_notes(toy, [SCRIBBLED], load_recipe("default"))[0]


def ruled_out_shares(cases, variants):
    """For each set of overrides to `default`, the share of the voxels of lesion masks that may not be lesion."""
    ruled_out, total = np.zeros(len(variants)), 0
    for number, files in enumerate(cases):
        gland = read_mask(files.gland_mask)
        grid = working_grid(gland.geometry)
        lesion = read_lesion_mask(files).on(grid)
        labels = Labels(lesion=lesion, gland=gland.resampled(grid), peripheral_zone=NOTHING, lesion_free=np.zeros(0))
        case = msgspec.structs.replace(POSITIVE, name=str(number), grid=grid, native=gland.geometry)
        known = [Known(case, labels, box=lesion.box, **overrides) for overrides in variants]
        ruled_out += [np.count_nonzero(lesion.mask & ~one.may_be_lesion) for one in known]
        total += lesion.voxels
    return ruled_out / total


def test_hardly_any_real_lesion_is_ruled_out(shared):
    cases = read_picai_labels(shared / "data/picai_labels").values()
    positives = [case for case in cases if case.positive and case.lesion_mask and case.gland_mask]
    variants = [{"gland_margin_mm": 0, "scribble_reach_mm": 0}, *({"scribbles": strategy} for strategy in Strategy)]
    in_the_gland_mask_alone, *shares = ruled_out_shares(random.Random(0).sample(positives, 30), variants)
    assert max(shares) < 0.02 < in_the_gland_mask_alone
