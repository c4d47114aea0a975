"""One volume file to one three-dimensional scalar image, or a refusal."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from cspca.errors import InputError
from cspca.imaging.geometry import Floats, Geometry
from cspca.imaging.resampling import to_image
from cspca.readers.limits import MOST_VOXELS
from cspca.readers.volumes.integrity import is_intact
from cspca.readers.volumes.nifti import permitting_rounding, stated_affine, true_geometry
from cspca.readers.volumes.signatures import format_fault

FORMATS = {
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
    ".nii": "NiftiImageIO",
    ".nii.gz": "NiftiImageIO",
    ".nrrd": "NrrdImageIO",
}
MOST_SHEAR = 0.02
"""The largest cosine between two axes. A direction matrix rounded to two decimals stays below it."""

# ITK warns on stderr of harmless oddities in headers, and on Grand Challenge any stderr marks the job.
sitk.ProcessObject.SetGlobalWarningDisplay(False)


def volume_stem(name: str) -> str | None:
    """A file name without its volume suffix, or None if it is not the name of a volume. Hidden files are not."""
    suffix = _suffix(name)
    return name[: -len(suffix)] if suffix and not name.startswith(".") else None


def read_geometry(path: str | os.PathLike[str]) -> Geometry:
    """A volume's grid, from its header alone."""
    return _spatial(true_geometry(_open(Path(path), str(path))))


def read_layout(path: Path, *, label: str) -> tuple[Geometry, int]:
    """The grid of a file that may hold several volumes, and their number, from its header alone."""
    header = _open(path, label, several=True)
    geometry = _checked(_spatial(true_geometry(header)), label)
    return geometry, math.prod(header.GetSize()[3:]) * header.GetNumberOfComponents()


def read_volumes(path: Path, *, label: str) -> tuple[Geometry, NDArray[Any]]:
    """The grid of a 4D file, and its voxels as (volume, z, y, x)."""
    image = _execute(_open(path, label, several=True), label)
    geometry = _checked(_spatial(Geometry.of(image)), label)
    voxels = sitk.GetArrayFromImage(image)
    if image.GetNumberOfComponentsPerPixel() > 1:
        voxels = np.moveaxis(voxels, -1, 0)
    return geometry, voxels.reshape(-1, *geometry.shape)


def read_volume(path: str | os.PathLike[str], *, label: str | None = None) -> sitk.Image:
    """Read a scan or mask. `label` is what a refusal calls the file, if not its path."""
    return as_volume(read_image(path, label=label), label=label or str(path))


def read_image(path: str | os.PathLike[str], *, label: str | None = None) -> sitk.Image:
    """Read a volume as it is stored, with its header fields and any number of values in each voxel."""
    label = label or str(path)
    return _execute(_open(Path(path), label), label)


def as_volume(image: sitk.Image, *, label: str) -> sitk.Image:
    """The image with three axes and one real value in each voxel. Further axes of length one are dropped."""
    check_size(image.GetSize(), label=label)
    components = image.GetNumberOfComponentsPerPixel()
    if components > 1 or "complex" in image.GetPixelIDTypeAsString():
        raise InputError(f"{label} has {max(components, 2)} values in each voxel: give a scan with one.")
    geometry = _checked(_spatial(Geometry.of(image)), label)
    if image.GetDimension() == 3 and "vector" not in image.GetPixelIDTypeAsString():
        return image
    return to_image(sitk.GetArrayViewFromImage(image).reshape(geometry.shape), geometry)


def check_size(size: Sequence[int], *, components: int = 1, label: str) -> None:
    """Refuse what is not one volume, or is too large to allocate."""
    dimensions = " x ".join(map(str, size))
    if math.prod(size) * components > MOST_VOXELS:
        raise InputError(f"{label} claims {dimensions} voxels, over the limit of {MOST_VOXELS:,}: check its header.")
    if len(size) < 3 or min(size) < 1 or math.prod(size[3:]) > 1:
        raise InputError(
            f"{label} has {dimensions} voxels, which is not one 3D volume: "
            "give one volume a file, or put a diffusion scan's .bval file beside it."
        )


def is_sheared(axes: Floats) -> bool:
    """Whether three axes, as columns of any length, are further from perpendicular than rounding explains."""
    units = axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-12)
    return not np.allclose(units.T @ units, np.eye(3), atol=MOST_SHEAR)


def shear_reason(label: str) -> str:
    return f"{label} is sheared, so its axes are not perpendicular: resample it onto a rectangular grid."


def _suffix(name: str) -> str | None:
    return next((suffix for suffix in FORMATS if name.lower().endswith(suffix)), None)


def _open(path: Path, label: str, *, several: bool = False) -> sitk.ImageFileReader:
    """A reader whose header has been read and checked. With `several`, the file may have a fourth axis."""
    if not path.exists():
        raise InputError(f"{label} does not exist: check the path.")
    suffix = _suffix(path.name)
    if not suffix or not path.is_file():
        raise InputError(f"{label} is not a volume file: give one of {', '.join(FORMATS)}.")
    if any("\ud800" <= character <= "\udfff" for character in str(path)):
        raise InputError(f"{label!r} has a path that is not UTF-8, which ITK cannot open: rename it.")
    reader = sitk.ImageFileReader()
    reader.SetImageIO(FORMATS[suffix])
    reader.SetFileName(str(path))
    with _decoding(label):
        fault = format_fault(path, suffix)
        if fault:
            raise InputError(f"{label} {fault}")
        permitting_rounding(reader.ReadImageInformation)
    size, components = reader.GetSize(), reader.GetNumberOfComponents()
    if several:
        size, components = size[:3], components * math.prod(size[3:])
    check_size(size, components=components, label=label)
    affine = stated_affine(reader)
    if affine is not None and is_sheared(affine[:, :3]):
        raise InputError(shear_reason(label))
    return reader


def _execute(reader: sitk.ImageFileReader, label: str) -> sitk.Image:
    with _decoding(label):
        image = permitting_rounding(reader.Execute)
        geometry = true_geometry(reader)
        if geometry != Geometry.of(image):
            image.SetDirection(geometry.direction)
            image.SetOrigin(geometry.origin)
            image.SetSpacing(geometry.spacing)
        if not is_intact(Path(reader.GetFileName()), image):
            raise EOFError
    return image


def _checked(geometry: Geometry, label: str) -> Geometry:
    if not np.isfinite(geometry.origin + geometry.spacing + geometry.direction).all() or min(geometry.spacing) <= 0:
        raise InputError(f"{label} has no valid position or voxel size: convert it again from the original scan.")
    return geometry


@contextmanager
def _decoding(label: str) -> Iterator[None]:
    try:
        yield
    except PermissionError as cause:
        raise InputError(f"{label} may not be read by this user: change its permissions.") from cause
    except (OSError, EOFError, RuntimeError) as cause:
        raise InputError(f"{label} is truncated or damaged: copy or download it again.") from cause


def _spatial(geometry: Geometry) -> Geometry:
    """The first three axes of a grid that may have more."""
    axes = np.reshape(geometry.direction, (len(geometry.size), -1))[:3, :3]
    return Geometry(geometry.size[:3], geometry.spacing[:3], geometry.origin[:3], tuple(axes.ravel().tolist()))
