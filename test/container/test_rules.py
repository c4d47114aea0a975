import numpy as np
import pytest
import SimpleITK as sitk

from cspca.challenge.layout import DETECTION_MAP, LIKELIHOOD
from cspca.challenge.rules import read_valid_submission
from cspca.errors import InputError
from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image

GRID = Geometry((6, 5, 4), (0.5, 0.5, 3.0), (1.0, 2.0, 3.0), (1, 0, 0, 0, 0.8, -0.6, 0, 0.6, 0.8))
MOVED = Geometry(GRID.size, GRID.spacing, (1.0, 2.01, 3.0), GRID.direction)


def write(folder, *, second=(2, 2, 2), score=0.25, dtype=np.float32, grid=GRID, likelihood="0.5"):
    scores = np.zeros(GRID.shape, dtype)
    scores[0, 0, 0], scores[second] = 0.5, score
    (folder / DETECTION_MAP).parent.mkdir(parents=True)
    sitk.WriteImage(to_image(scores, grid), folder / DETECTION_MAP)
    (folder / LIKELIHOOD).write_text(likelihood)


def test_a_valid_result_is_read(tmp_path):
    write(tmp_path)
    outcome = read_valid_submission(tmp_path, GRID)
    assert (outcome.likelihood, outcome.scores.sum()) == (0.5, 0.75)


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ({"second": (1, 1, 1)}, "touch no other"),
        ({"score": 1.5}, "from 0 to 1"),
        ({"score": np.nan}, "from 0 to 1"),
        ({"dtype": np.float64}, "32-bit"),
        ({"grid": MOVED}, "origin"),
        ({"likelihood": '{"likelihood": 0.5}'}, "bare number"),
        ({"likelihood": "1.1"}, "bare number"),
        ({"likelihood": "NaN"}, "bare number"),
    ],
)
def test_each_broken_rule_is_named(tmp_path, fault, rule):
    write(tmp_path, **fault)
    with pytest.raises(InputError, match=rule):
        read_valid_submission(tmp_path, GRID)


def test_a_leftover_file_is_refused(tmp_path):
    write(tmp_path)
    (tmp_path / DETECTION_MAP).with_name(".partial.mha").touch()
    with pytest.raises(InputError, match=r"\.partial\.mha"):
        read_valid_submission(tmp_path, GRID)
