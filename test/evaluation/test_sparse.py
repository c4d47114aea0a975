"""The slice-by-slice reader against ITK."""

import gzip
import struct

import numpy as np
import pytest
import SimpleITK as sitk

from cspca.errors import InputError
from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image
from cspca_training.evaluation import sparse
from scored_cohort import ELSEWHERE, GRID, LESION

VOXELS = 2 * LESION.dense(GRID.shape) + 5 * ELSEWHERE.dense(GRID.shape)


def assert_read_as_itk_does(path):
    found, geometry = sparse.read_sparse(path)
    image = sitk.ReadImage(path)
    voxels = sitk.GetArrayFromImage(image)
    assert geometry == Geometry.of(image)
    assert np.array_equal(found.region.dense(GRID.shape), voxels != 0)
    assert np.array_equal(found.under(found.region), voxels[voxels != 0])


@pytest.mark.parametrize("name", ["a.mha", "a.nii.gz", "a.nii", "a.nrrd", "a.mhd"])
@pytest.mark.parametrize("compressed", [True, False])
def test_every_format_and_type(name, compressed, tmp_path):
    for dtype in ("u1", "i1", "u2", "i2", "i4", "i8", "f4", "f8"):
        sitk.WriteImage(to_image(VOXELS.astype(dtype), GRID), tmp_path / name, compressed)
        assert_read_as_itk_does(tmp_path / name)


@pytest.mark.parametrize("name", ["a.mha", "a.nii.gz"])
def test_the_usual_formats_are_never_read_whole(name, tmp_path, monkeypatch):
    monkeypatch.delattr(sparse, "read_volume")
    sitk.WriteImage(to_image(VOXELS.astype("f4"), GRID), tmp_path / name, True)
    assert_read_as_itk_does(tmp_path / name)


def test_a_nifti_slope_is_applied(tmp_path):
    sitk.WriteImage(to_image(VOXELS.astype("u1"), GRID), path := tmp_path / "a.nii.gz")
    content = bytearray(gzip.decompress(path.read_bytes()))
    struct.pack_into("<f", content, 112, 0.125)
    path.write_bytes(gzip.compress(content))
    assert sparse.read_sparse(path)[0].values.max() == 0.625


@pytest.mark.parametrize("name", ["a.mha", "a.nii.gz"])
def test_a_truncated_file_is_refused(name, tmp_path):
    sitk.WriteImage(to_image(VOXELS.astype("f4"), GRID), path := tmp_path / name, True)
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(InputError, match="truncated or damaged"):
        sparse.read_sparse(path)
