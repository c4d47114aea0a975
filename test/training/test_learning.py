"""Training learns: from toy exams to a model folder that hits the lesions of exams that it has not seen."""

import numpy as np
import pytest

from cspca.detector import Detector
from cspca_training.train.training import train
from toy_dataset import tiny_recipe, write_toy_dataset

QUICK = {
    "view__spacing": [2, 2, 3],
    "network__filters": [8, 8, 8],
    "schedule__steps": 120,
    "schedule__learning_rate": 2e-2,
    "schedule__weight_average": 0,
    "insertion": None,
    "augment": False,
}
RECIPES = {
    "2D scribbles": tiny_recipe(
        "default",
        patch_mm=[64, 64, 12],
        schedule__batch=8,
        loss__lesion_bounds=[2, 50],
        loss__constraint_weight=1e-4,
        **QUICK,
    ),
    "3D masks": tiny_recipe("challenge", patch_mm=[64, 64, 24], **QUICK),
}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_toy_dataset(tmp_path_factory.mktemp("toy"), count=8, zones=True)


def dice(first, second):
    return 2 * np.count_nonzero(first.within(second.box) & second.mask) / (first.voxels + second.voxels)


@pytest.mark.parametrize("name", RECIPES)
def test_training_learns_to_hit_held_out_lesions(dataset, tmp_path, name):
    model = train(dataset.folder, tmp_path / "run", RECIPES[name], folds=[0], device="cpu")
    detector, data = Detector.load(model, device="cpu"), dataset.at(RECIPES[name].view.spacing)
    scores = {True: [], False: []}
    for case in [case for case in data.cases if case.fold == 0]:
        findings, labels = detector.find(data.exam(case)), data.labels(case)
        best = max(findings.candidates, key=lambda one: one.features.network_score, default=None)
        scores[case.positive].append(best.features.network_score if best else 0)
        assert dice(findings.gland, labels.gland) > 0.85
        assert dice(findings.peripheral_zone, labels.peripheral_zone) > 0.6
        if case.positive:
            assert dice(best.region, labels.lesion) > 0.4
    assert min(scores[True]) > 0.5 > max(scores[False])
