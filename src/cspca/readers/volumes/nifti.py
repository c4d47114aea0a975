"""NIfTI files whose axes are not quite perpendicular.

ITK refuses one whose directions were merely rounded, and silently straightens one with real shear if it also has a
quaternion. Its permissive mode opens the first kind, but can turn an oblique scan the wrong way.
"""

import os
from collections.abc import Callable
from threading import Lock
from typing import TypeVar

import numpy as np
import SimpleITK as sitk

from cspca.imaging.geometry import Floats

Result = TypeVar("Result")

PERMISSIVE = "ITK_NIFTI_SFORM_PERMISSIVE"
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])
_environment = Lock()


def permitting_rounding(read: Callable[[], Result]) -> Result:
    """Run a read, in permissive mode only if it needs that. Take the direction from `true_direction` afterwards."""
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


def stated_axes(header: sitk.ImageFileReader) -> Floats | None:
    """The axes as a NIfTI header's matrix has them, as LPS columns, if it has a matrix."""
    if not header.HasMetaDataKey("sform_code") or header.GetMetaData("sform_code") == "0":
        return None
    axes = RAS_TO_LPS @ np.array([header.GetMetaData(f"srow_{row}").split()[:3] for row in "xyz"], dtype=float)
    return axes if axes.any() else None


def true_direction(header: sitk.ImageFileReader) -> tuple[float, ...]:
    """ITK's direction or, where ITK has corrected it, the perpendicular axes nearest to the stated ones."""
    direction = np.reshape(header.GetDirection(), (header.GetDimension(), -1))
    corrected = header.HasMetaDataKey("ITK_sform_corrected") and header.GetMetaData("ITK_sform_corrected") == "YES"
    if corrected and (axes := stated_axes(header)) is not None:
        left, _, right = np.linalg.svd(axes / np.linalg.norm(axes, axis=0))
        direction[:3, :3] = left @ right
    return tuple(direction.ravel().tolist())
