"""The Retina U-Net: its patches, and that it learns to put a box on a lesion."""

import pytest
import torch

from cspca.errors import InputError
from cspca_training.boxes.detector import BoxDetector
from cspca_training.boxes.training import box_learner, check_box_recipe
from cspca_training.dataset import Annotation
from cspca_training.evaluation.matching import match_lesions
from cspca_training.recipe import load_recipe
from scored_cohort import LESION, write_dataset

CPU = torch.device("cpu")
NARROW = {
    "network.filters": [4, 8, 8],
    "network.strides": [1, 2, 2],
    "boxes.head_filters": 8,
    "boxes.patch": [8, 48, 48],
}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("dataset"))


def test_a_patchs_boxes_stay_on_the_lesion_as_it_is_zoomed_and_mirrored(dataset):
    torch.manual_seed(0)
    batch = box_learner(dataset, dataset.cases, load_recipe("paper-boxes-full", NARROW), CPU, batch=24).draw()
    with_lesion = [number for number, boxes in enumerate(batch.boxes) if len(boxes)]
    assert 8 <= len(with_lesion) < 24
    for number in with_lesion:
        (box,) = batch.boxes[number].int().tolist()
        inside = (slice(box[0], box[3]), slice(box[1], box[4]), slice(box[2], box[5]))
        adc = batch.scans[number, 1]
        assert batch.in_cuboid[number, 0][inside].all()
        assert batch.in_cuboid[number].sum() == adc[inside].numel()
        assert adc[inside].median() < 0.8 * adc.max()


def test_it_learns_to_hit_the_lesion_of_a_held_out_case(dataset):
    torch.manual_seed(0)
    recipe, steps = load_recipe("paper-boxes-full", NARROW | {"boxes.patch": [8, 32, 32]}), 150
    learner = box_learner(dataset, dataset.cases[:2], recipe, CPU, batch=2)
    optimiser = torch.optim.Adam(learner.network.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        sum(learner.loss_terms(learner.network, learner.draw()).values()).backward()
        optimiser.step()
        schedule.step()

    found = BoxDetector(recipe, [learner.network.eval()], CPU).detect(dataset.exam(dataset.cases[2]))

    assert match_lesions(found[:3], LESION)[0].overlap > 0.1


def test_what_it_cannot_learn_from_is_refused(dataset, tmp_path):
    with pytest.raises(InputError, match=r"multiples of \[4, 8, 8\], up to \[20, 96, 96\]"):
        check_box_recipe(load_recipe("paper-boxes-full", {"boxes.patch": [16, 60, 60]}), dataset)
    scribbled = write_dataset(tmp_path, count=1, positive=Annotation.SCRIBBLES)
    with pytest.raises(InputError, match="use paper-boxes-weak"):
        check_box_recipe(load_recipe("paper-boxes-full"), scribbled)
