"""One volume file to one three-dimensional scalar image, or a refusal."""

from os import PathLike

import SimpleITK as sitk

FORMATS = {
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
    ".nii": "NiftiImageIO",
    ".nii.gz": "NiftiImageIO",
    ".nrrd": "NrrdImageIO",
}


def volume_stem(name: str) -> str | None:
    """A file name without its volume suffix, or None if it is not the name of a volume. Hidden files are not."""
    suffix = next((suffix for suffix in FORMATS if name.lower().endswith(suffix)), None)
    return name[: -len(suffix)] if suffix and not name.startswith(".") else None


def read_volume(path: str | PathLike[str]) -> sitk.Image:
    return sitk.ReadImage(str(path))
