"""What only a GPU can show. Without one, all of this is skipped."""

import pytest
import torch

from cspca import Detector
from cspca.phantom import phantom
from cspca_training.evaluation.scoring import score_predictions
from cspca_training.train.fitting.checkpoint import FoldState
from cspca_training.train.run import FoldFolder
from cspca_training.train.training import train
from same_result import assert_same
from toy_dataset import tiny_recipe

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("full_precision", [False, True])
def test_cuda_agrees_with_float32_on_the_cpu(full_precision):
    on_gpu = Detector.load(full_precision=full_precision)
    assert on_gpu.device.type == "cuda"
    assert on_gpu.precision == (torch.float32 if full_precision else torch.float16)
    expected = Detector.load(device="cpu", full_precision=True).predict_exam(phantom().exam)
    assert_same(on_gpu.predict_exam(phantom().exam), expected)


def test_an_interrupted_graph_resumes_and_learns(toy, tmp_path, monkeypatch):
    recipe = tiny_recipe(network__filters=[16, 16, 16], schedule__batch=16, schedule__steps=400)
    save = FoldState.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FoldState, "save", save_and_stop)
        train(toy.folder, tmp_path, recipe, folds=[0])
    assert FoldFolder(tmp_path, 0).checkpoint.exists()
    train(toy.folder, tmp_path, recipe, folds=[0])

    detector = Detector.load(tmp_path / "model")
    held_out = [case for case in toy.cases if case.fold == 0]
    scores = score_predictions((case, toy.truth(case), detector.predict_working(toy.exam(case))) for case in held_out)
    assert scores.gland_dice > 0.8
    assert scores.max_sensitivity == 1
