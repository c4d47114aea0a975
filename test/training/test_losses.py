"""The losses, against values worked out by hand from the paper's equations."""

import math
from dataclasses import replace

import pytest
import torch

from cspca.imaging.working import Tissue
from cspca_training.network import losses
from cspca_training.recipe import RECIPE_NAMES, load_recipe

ONLY_BACKGROUND, ONLY_GLAND, ONLY_LESION, ANY, NOT_BACKGROUND = (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1), (0, 1, 1)
PROBABILITIES = torch.tensor([[0.2, 0.5, 0.3], [0.1, 0.1, 0.8], [0.6, 0.3, 0.1], [0.25, 0.25, 0.5]]).T[None].double()


def allowed(*voxels):
    return torch.tensor(voxels, dtype=torch.bool).T[None]


def targets(*voxels, present=(), absent=()):
    def flags(tissues):
        return torch.tensor([[tissue in tissues for tissue in Tissue]])

    classes = allowed(*voxels or [ANY] * 4)
    in_gland = ~classes[:, Tissue.BACKGROUND]
    return losses.Targets(
        allowed=classes,
        present=flags(present),
        absent=flags(absent),
        lesion_free=~classes[:, Tissue.LESION],
        zone_known=in_gland,
        peripheral=in_gland & classes[:, Tissue.LESION],
    )


def test_partial_cross_entropy_sees_only_scribbles():
    labels = allowed(ONLY_GLAND, ONLY_LESION, ANY, ONLY_LESION)
    expected = -(0.14 * math.log(0.5) + 0.22 * math.log(0.8) + 0.22 * math.log(0.5)) / 3
    assert losses.partial_cross_entropy(PROBABILITIES.log(), labels, (1, 0.14, 0.22)) == pytest.approx(expected)


def test_cross_entropy_by_class_and_of_two_allowed_classes():
    labels = allowed(ONLY_GLAND, ONLY_LESION, ONLY_BACKGROUND, NOT_BACKGROUND)
    expected = -(2 * math.log(0.6) + (math.log(0.5) + math.log(0.75)) / 2 + 0.25 * math.log(0.8))
    found = losses.partial_cross_entropy(PROBABILITIES.log(), labels, (2, 1, 0.25), by_class=True)
    assert found == pytest.approx(expected)


def test_a_batch_without_scribbles_costs_nothing():
    assert losses.partial_cross_entropy(PROBABILITIES.log(), allowed(*[ANY] * 4), (1, 1, 1)) == 0


def test_size_penalty_is_equation_1():
    assert losses.size_penalty(torch.tensor([2.0, 5, 100, 500, 510]), 5, 500).tolist() == [9, 0, 0, 0, 100]


@pytest.mark.parametrize(
    ("known", "bounds", "expected"),
    [  # the sizes are 1.15 for the gland and 1.7 for the lesion
        ({"absent": [Tissue.LESION]}, (5, 500), 1.7**2),
        ({"absent": [Tissue.GLAND, Tissue.LESION]}, None, 1.15**2 + 1.7**2),
        ({"present": [Tissue.LESION]}, (5, 500), 3.3**2),
        ({"present": [Tissue.LESION]}, (0, 1), 0.7**2),
        ({"present": [Tissue.GLAND, Tissue.LESION]}, None, 0),
        ({}, (5, 500), 0),
    ],
)
def test_size_constraint(known, bounds, expected):
    found = losses.size_constraint(PROBABILITIES, targets(**known), {Tissue.GLAND: None, Tissue.LESION: bounds})
    assert found == pytest.approx(expected)


def test_the_image_tag_wants_one_voxel():
    found = losses.size_constraint(PROBABILITIES[..., :1], targets(ANY, present=[Tissue.LESION]), {Tissue.LESION: None})
    assert found == pytest.approx(0.7**2)


def test_negative_cross_entropy():
    expected = -sum(math.log(1 - p) for p in (0.3, 0.8, 0.1, 0.5)) / 4
    found = losses.negative_cross_entropy(PROBABILITIES.log(), targets(absent=[Tissue.LESION]).absent)
    assert found == pytest.approx(expected)


def test_hard_negatives_are_the_worst_voxels_that_are_known_not_to_be_lesion(monkeypatch):
    monkeypatch.setattr(losses, "HARD_NEGATIVES", 2)
    known = targets(*[ONLY_GLAND] * 4)
    known = replace(known, lesion_free=torch.tensor([[True, False, True, True]]))
    found = losses.loss_terms(PROBABILITIES.log(), known, load_recipe("default").loss)["hard negatives"]
    assert found == pytest.approx(-(math.log(0.5) + math.log(0.7)) / 2)


def test_the_zone_is_a_sigmoid_that_is_learnt_only_where_it_is_known():
    known, settings = targets(ONLY_GLAND, ONLY_BACKGROUND, NOT_BACKGROUND, ANY), load_recipe("default").loss
    zone = torch.tensor([[[0.2, 0.9, 0.6, 0.9]]]).logit()
    terms = losses.loss_terms(torch.cat([PROBABILITIES.log(), zone], dim=1), known, settings)
    assert terms.pop("peripheral zone") == pytest.approx(-settings.zone_weight * (math.log(0.8) + math.log(0.6)) / 2)
    assert terms == losses.loss_terms(PROBABILITIES.log(), known, settings)
    assert losses.zone_cross_entropy(zone[:, 0], targets()) == 0


def test_common_bounds_is_equation_2():
    known = targets(ONLY_GLAND, ONLY_LESION, ANY, ANY, present=[Tissue.GLAND, Tissue.LESION])
    terms = losses.loss_terms(PROBABILITIES.log(), known, load_recipe("paper-2d-cb").loss)
    cross_entropy = -(0.14 * math.log(0.5) + 0.22 * math.log(0.8)) / 2
    assert sum(terms.values()) == pytest.approx(cross_entropy + 1e-5 * ((100 - 1.15) ** 2 + (5 - 1.7) ** 2))


def test_generalised_dice():
    known = targets(ONLY_GLAND, ONLY_LESION, ONLY_BACKGROUND, ONLY_LESION)
    overlap, total = 0.6 + 0.5 + 1.3 / 4, (1 + 1.15) + (1 + 1.15) + (2 + 1.7) / 4
    terms = losses.loss_terms(PROBABILITIES.log(), known, load_recipe("paper-2d-supervised").loss)
    assert terms["generalised Dice"] == pytest.approx(1 - 2 * overlap / total, abs=1e-5)


@pytest.mark.parametrize("name", RECIPE_NAMES)
def test_gradcheck(name):
    settings = load_recipe(name, {"loss.constraint_weight": 1e-3}).loss
    known = targets(ONLY_GLAND, ONLY_BACKGROUND, NOT_BACKGROUND, ANY, present=[Tissue.GLAND], absent=[Tissue.LESION])
    logits = torch.randn((1, 4, 4), dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert torch.autograd.gradcheck(
        lambda logits: tuple(losses.loss_terms(logits, known, settings).values()), logits.requires_grad_()
    )
