import gzip
import os
import struct
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from cspca.errors import InputError
from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image
from cspca.readers.volumes.images import FORMATS, read_geometry, read_image, read_volume
from cspca.readers.volumes.nifti import PERMISSIVE
from readers.images import assert_same_image, voxels, write_volumes

SFORM_CODE = 254
"""Where a NIfTI header holds the matrix's code, followed by the quaternion and its offset."""
SROW = 280
"""Where a NIfTI header holds its three rows of four floats."""


def data_file(path):
    return next(path.parent.glob("*raw")) if path.suffix == ".mhd" else path


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_is_read_under_an_upper_case_accented_name(exam, tmp_path, suffix, compressed):
    folder = tmp_path / "mes données"
    folder.mkdir()
    sitk.WriteImage(exam.t2w, folder / f"scan{suffix}", compressed)
    path = (folder / f"scan{suffix}").rename(folder / f"É T2{suffix.upper()}")
    assert_same_image(read_volume(path), exam.t2w)
    assert read_geometry(path).size == exam.t2w.GetSize()


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_every_number_type_is_read(exam, tmp_path, dtype):
    image = to_image((voxels(exam.t2w) // 16).astype(dtype), Geometry.of(exam.t2w))
    sitk.WriteImage(image, tmp_path / "scan.nii.gz")
    assert_same_image(read_volume(tmp_path / "scan.nii.gz"), image)


@pytest.mark.parametrize("suffix", [".mha", ".nii.gz", ".nrrd"])
def test_a_fourth_axis_of_length_one_is_dropped_and_a_longer_one_refused(exam, tmp_path, suffix):
    sitk.WriteImage(sitk.JoinSeries([exam.adc]), tmp_path / f"one{suffix}")
    assert_same_image(read_volume(tmp_path / f"one{suffix}"), exam.adc)
    sitk.WriteImage(sitk.JoinSeries([exam.adc, exam.adc]), tmp_path / f"two{suffix}")
    with pytest.raises(InputError, match=r"two.*not one 3D volume"):
        read_volume(tmp_path / f"two{suffix}")


def test_a_colour_image_is_no_volume_but_can_be_read_as_an_image(exam, tmp_path):
    sitk.WriteImage(sitk.Compose([exam.adc] * 3), tmp_path / "colour.nrrd")
    assert read_image(tmp_path / "colour.nrrd").GetNumberOfComponentsPerPixel() == 3
    with pytest.raises(InputError, match="3 values in each voxel"):
        read_volume(tmp_path / "colour.nrrd")


def edited_nifti(image, path, change, *, keep_qform):
    sitk.WriteImage(image, path)
    content = bytearray(path.read_bytes())
    rows = np.reshape(struct.unpack_from("<12f", content, SROW), (3, 4))
    rows[:, :3] = change(rows[:, :3] / image.GetSpacing()) * image.GetSpacing()
    struct.pack_into("<12f", content, SROW, *rows.ravel())
    struct.pack_into("<h", content, 252, keep_qform)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("keep_qform", [False, True])
def test_rounded_nifti_directions_are_read_quietly_and_real_shear_is_refused(exam, tmp_path, keep_qform, capfd):
    rounded = edited_nifti(exam.t2w, tmp_path / "rounded.nii", lambda axes: axes.round(3), keep_qform=keep_qform)
    assert_same_image(read_volume(rounded), exam.t2w, mm=2e-3)
    assert read_geometry(rounded) == Geometry.of(read_volume(rounded))
    assert capfd.readouterr().err == ""
    assert PERMISSIVE not in os.environ
    shear = np.array([[1, 0, 0.2], [0, 1, 0], [0, 0, 1]])
    sheared = edited_nifti(exam.t2w, tmp_path / "sheared.nii", lambda axes: axes @ shear, keep_qform=keep_qform)
    with pytest.raises(InputError, match=r"sheared\.nii is sheared"):
        read_volume(sheared)


def test_a_rescaled_nifti_is_not_taken_for_a_damaged_one(exam, tmp_path):
    sitk.WriteImage(exam.adc, tmp_path / "adc.nii")
    content = bytearray((tmp_path / "adc.nii").read_bytes())
    struct.pack_into("<f", content, 112, 0.5)
    (tmp_path / "adc.nii.gz").write_bytes(gzip.compress(content))
    np.testing.assert_array_equal(voxels(read_volume(tmp_path / "adc.nii.gz")), voxels(exam.adc) / 2)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_truncated_file_is_refused(exam, tmp_path, suffix, compressed):
    path = tmp_path / f"scan{suffix}"
    sitk.WriteImage(exam.t2w, path, compressed)
    data_file(path).write_bytes(data_file(path).read_bytes()[:-2000])
    with pytest.raises(InputError, match=r"scan.* is truncated or damaged: copy"):
        read_volume(path)


@pytest.mark.parametrize("suffix", [".mha", ".mhd", ".nii.gz", ".nrrd"])
def test_corrupt_compressed_voxels_are_refused(exam, tmp_path, suffix):
    path = tmp_path / f"scan{suffix}"
    sitk.WriteImage(exam.t2w, path, True)
    content = bytearray(data_file(path).read_bytes())
    content[-5000] ^= 1
    data_file(path).write_bytes(content)
    with pytest.raises(InputError, match="truncated or damaged"):
        read_volume(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "is a Git LFS pointer"),
        (b"<html>Not found</html>", "is truncated or damaged"),
        (b"NDims = 3\nDimSize = 90000 90000 900\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n", "claims 90000 x"),
        (b"NDims = 2\nDimSize = 2 2\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n1234", "has 2 x 2 voxels"),
        (None, "does not exist"),
    ],
)
def test_what_is_no_scan_is_refused_by_name_and_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "scan.mha").write_bytes(content)
    with pytest.raises(InputError, match=rf"scan\.mha {cause}"):
        read_volume(tmp_path / "scan.mha")


def test_reading_volumes_imports_neither_pydicom_nor_torch(exam, tmp_path):
    write_volumes(exam, tmp_path)
    script = (
        "import pathlib, sys, cspca.readers.grand_challenge; from cspca.readers.discovery.search import find_cases\n"
        "find_cases(pathlib.Path(sys.argv[1]))[0].read(); print('pydicom' in sys.modules)\n"
        "import cspca.readers.dicom.studies; print('torch' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["False", "False"]


@pytest.mark.parametrize("code", [1, 2, 4])
def test_a_registered_matrix_wins_over_a_stale_quaternion(exam, tmp_path, code):
    path = tmp_path / "scan.nii"
    sitk.WriteImage(exam.adc, path)
    content = bytearray(path.read_bytes())
    struct.pack_into("<h6f", content, SFORM_CODE, code, 0.1, 0, 0.9, 1, 2, 3)
    path.write_bytes(content)
    assert_same_image(read_volume(path), exam.adc, mm=2e-3)
    assert read_geometry(path) == Geometry.of(read_volume(path))


def test_an_intact_file_of_another_format_is_named_and_not_called_damaged(exam, tmp_path):
    (tmp_path / "two.nii.gz").write_bytes(gzip.compress(struct.pack("<i8s", 540, b"n+2\0\r\n\x1a\n") + bytes(600)))
    for written, name in [("a.nrrd", "nrrd.mha"), ("a.nii.gz", "packed.nii"), ("a.mhd", "lone.mhd")]:
        sitk.WriteImage(exam.adc, tmp_path / written)
        (tmp_path / written).rename(tmp_path / name)
    (tmp_path / "a.raw").unlink()
    causes = {"two.nii.gz": "NIfTI-2", "nrrd.mha": "name it .nrrd", "packed.nii": "gzip", "lone.mhd": "only a header"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_volume(tmp_path / name)
