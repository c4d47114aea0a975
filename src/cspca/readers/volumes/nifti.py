"""The true place of a NIfTI file's voxels, where ITK gets it wrong.

ITK refuses a file whose directions were merely rounded, and silently straightens one with real shear if it also has a
quaternion. Its permissive mode opens the first kind, but can turn an oblique scan the wrong way. It also prefers the
quaternion (qform) to a matrix (sform) that registration has written, where FSL, SPM and nibabel take the matrix.
"""

import os
from collections.abc import Callable
from threading import Lock
from typing import TypeVar

import numpy as np
import SimpleITK as sitk

from cspca.imaging.geometry import Floats, Geometry

Result = TypeVar("Result")

PERMISSIVE = "ITK_NIFTI_SFORM_PERMISSIVE"
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])
SAME_PLACE_MM = 0.01
SAME_AXIS = 1e-4
MOST_ROUNDING = 0.01
MOST_SCALING = 0.25
"""A matrix that scales the voxels by more is no registration, but a placeholder or in another unit."""
_environment = Lock()


def permitting_rounding(read: Callable[[], Result]) -> Result:
    """Run a read, in permissive mode only if it needs that. Take the grid from `true_geometry` afterwards."""
    try:
        return read()
    except RuntimeError as error:
        if "orthonormal" not in str(error):
            raise
    with _environment:
        os.environ[PERMISSIVE] = "1"
        try:
            return read()
        finally:
            del os.environ[PERMISSIVE]


def stated_affine(header: sitk.ImageFileReader) -> Floats | None:
    """A NIfTI header's matrix, if it has one: three axes and the origin, as LPS columns."""
    if not header.HasMetaDataKey("sform_code") or header.GetMetaData("sform_code") == "0":
        return None
    affine = RAS_TO_LPS @ np.array([header.GetMetaData(f"srow_{row}").split() for row in "xyz"], dtype=float)
    return affine if affine[:, :3].any() else None


def true_geometry(header: sitk.ImageFileReader) -> Geometry:
    """ITK's grid or, where that departs from the header's matrix, the rectangular grid nearest to the matrix."""
    read, affine = Geometry.of(header), stated_affine(header)
    if affine is None:
        return read
    spacing = np.linalg.norm(affine[:, :3], axis=0)
    left, _, right = np.linalg.svd(affine[:, :3] / spacing)
    direction = np.reshape(read.direction, (len(read.size), -1))
    same_axes = np.allclose(direction[:3, :3], left @ right, atol=SAME_AXIS)
    if same_axes and np.allclose(read.origin[:3], affine[:, 3], atol=SAME_PLACE_MM):
        return read
    if not np.allclose(spacing, read.spacing[:3], rtol=MOST_SCALING):
        return read
    direction[:3, :3] = left @ right
    if np.allclose(spacing, read.spacing[:3], rtol=MOST_ROUNDING):
        spacing = read.spacing[:3]
    return Geometry(
        read.size,
        (*map(float, spacing), *read.spacing[3:]),
        (*affine[:, 3].tolist(), *read.origin[3:]),
        tuple(direction.ravel().tolist()),
    )
