import tarfile
from pathlib import Path

import numpy as np
import pytest

from cspca.imaging.geometry import NOTHING, Geometry, Region
from cspca.imaging.working import FINE_SPACING, working_grid
from cspca_training.dataset import Annotation, Case, Dataset, GlandSource, Labels, Truth, case_folder, write_labels
from cspca_training.labels.grids import voxel_centres

T2W = Geometry((64, 64, 6), (0.5, 0.5, 3.0), (3.0, 1.0, 4.0), (1, 0, 0, 0, 0.96, -0.28, 0, 0.28, 0.96))


@pytest.mark.parametrize("annotation", [Annotation.SCRIBBLES, Annotation.MASK])
@pytest.mark.parametrize("spacing", [FINE_SPACING, (2.5, 2.5, 4.5), (0.8, 0.8, 1.5)])
def test_a_single_marked_voxel_survives_at_any_spacing(spacing, annotation, tmp_path):
    grid, dot = working_grid(T2W), Region.of(np.ones((1, 1, 1), bool), (2, 90, 101))
    case = Case(
        name="a",
        patient="a",
        fold=0,
        annotation=annotation,
        gland_source=GlandSource.SCRIBBLES,
        lesions=1,
        simulated=True,
        psa_density=None,
        scales=(1, 1, 1),
        grid=grid,
        native=T2W,
    )
    free = (np.arange(6) != 2) & annotation.is_complete
    gland, benign = dot.shifted((1, 9, 9)), dot.shifted((0, -9, 0))
    stored = Labels(lesion=dot, gland=gland, peripheral_zone=NOTHING, lesion_free=free, benign=benign)
    write_labels(case_folder(tmp_path, "a"), {grid.spacing: stored}, Truth(lesion=NOTHING, gland=NOTHING))
    target = case.at(spacing)
    labels = Dataset(tmp_path, (target,)).labels(target)
    for name in ("lesion", "gland", "benign"):
        before, after = voxel_centres(getattr(stored, name), grid), voxel_centres(getattr(labels, name), target.grid)
        assert np.linalg.norm(after.mean(axis=0) - before[0]) <= np.linalg.norm(spacing) / 2
    unmarked = ~labels.lesion.dense(target.grid.shape).any(axis=(1, 2))
    assert np.array_equal(labels.lesion_free, unmarked & annotation.is_complete)


def test_a_format_1_data_set_keeps_its_digest_and_serves_any_spacing(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "fixtures/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    dataset = Dataset.open(tmp_path / "dataset")
    assert dataset.digest in (tmp_path / "run/run.json").read_text()
    coarse, fine = dataset.cases[0], dataset.at(FINE_SPACING).cases[0]
    assert np.array_equal(dataset.exam(fine).channels, dataset.exam(coarse).respaced(FINE_SPACING).channels)
    assert dataset.labels(fine).lesion.voxels == pytest.approx(4 * dataset.labels(coarse).lesion.voxels, rel=0.1)
