"""The Retina U-Net: its patches, and that it learns to put a box on a lesion."""

import pytest
import torch

from cspca.errors import InputError
from cspca.imaging.geometry import Box
from cspca.pipeline.normalisation import central_box
from cspca_training.boxes.cuboids import central_scans, numbered_cuboids
from cspca_training.boxes.detector import BoxDetector
from cspca_training.boxes.patches import PatchBatch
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


def test_it_learns_a_lesion_and_finds_it_in_place_in_another_case(dataset):
    torch.manual_seed(0)
    recipe = load_recipe("paper-boxes-full", NARROW | {"view.spacing": [2, 2, 3], "boxes.patch": [20, 48, 48]})
    coarse = dataset.at(recipe.view.spacing)
    seen, _, unseen, _ = coarse.cases
    exam = coarse.exam(seen)
    cuboids = numbered_cuboids(seen, coarse.labels(seen), recipe.scribbles, central_box(exam))
    box = Box.around(cuboids > 0)
    batch = PatchBatch(
        scans=torch.from_numpy(central_scans(exam, recipe.view))[None],
        in_cuboid=torch.from_numpy(cuboids > 0).float()[None, None],
        boxes=[torch.tensor([[*box.start, *box.stop]], dtype=torch.float32)],
    )
    learner = box_learner(coarse, [seen], recipe, CPU, batch=1)
    optimiser = torch.optim.Adam(learner.network.parameters(), 5e-3)
    for _ in range(70):
        optimiser.zero_grad()
        sum(learner.loss_terms(learner.network, batch).values()).backward()
        optimiser.step()

    found = BoxDetector(recipe, [learner.network.eval()], CPU).detect(coarse.exam(unseen))

    (match,) = match_lesions(found[:1], LESION)
    assert match.overlap > 0.3


def test_what_it_cannot_learn_from_is_refused(dataset, tmp_path):
    with pytest.raises(InputError, match=r"multiples of \[4, 8, 8\], up to \[20, 96, 96\]"):
        check_box_recipe(load_recipe("paper-boxes-full", {"boxes.patch": [16, 60, 60]}), dataset)
    scribbled = write_dataset(tmp_path, count=1, positive=Annotation.SCRIBBLES)
    with pytest.raises(InputError, match="use paper-boxes-weak"):
        check_box_recipe(load_recipe("paper-boxes-full"), scribbled)
