"""Small changes to images, and comparisons of them, for the readers' tests."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image
from cspca.readers.discovery.search import find_cases

SCANS = ("t2w", "adc", "hbv")


def voxels(image):
    return sitk.GetArrayFromImage(image)


def mapped(image, change):
    """The image with `change` applied to its voxels, which it gets as float32."""
    return to_image(np.asarray(change(voxels(image).astype(np.float32)), np.float32), Geometry.of(image))


def moved(image, *, by=(0, 0, 0), rotation=None, about=(0, 0, 0)):
    """The same voxels, turned about a point and then shifted in patient space."""
    rotation = np.eye(3) if rotation is None else rotation
    result = sitk.Image(image)
    result.SetOrigin(rotation @ np.subtract(image.GetOrigin(), about) + about + by)
    result.SetDirection((rotation @ Geometry.of(image).axes).ravel())
    return result


def each_scan(exam, change):
    return replace(exam, **{scan: change(getattr(exam, scan)) for scan in SCANS})


def scans_of(exam):
    return {scan: getattr(exam, scan) for scan in SCANS}


def write_volumes(exam, folder, pattern="case_{}.mha", names=SCANS):
    """Write an exam's scans, each under the pattern filled with its name. Returns the paths."""
    paths = [folder / pattern.format(name) for name in names]
    for path, image in zip(paths, scans_of(exam).values(), strict=False):
        path.parent.mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(image, path)
    return paths


def only_case(source, **options):
    (case,) = find_cases(source, **options)
    return case


def assert_same_image(image, expected, *, atol=0.0, mm=1e-4):
    assert image.GetSize() == expected.GetSize()
    for name in ("spacing", "origin", "direction"):
        np.testing.assert_allclose(getattr(Geometry.of(image), name), getattr(Geometry.of(expected), name), atol=mm)
    assert np.abs(voxels(image).astype(float) - voxels(expected)).max() <= atol


def assert_same_scans(exam, expected, **tolerances):
    """Equal voxels in equal places give equal results, which is more than the "same result" rule asks."""
    for scan in SCANS:
        assert_same_image(getattr(exam, scan), getattr(expected, scan), **tolerances)
