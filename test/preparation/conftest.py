import os
import zlib

import pytest
import SimpleITK as sitk

from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image
from cspca.phantom import phantom


@pytest.fixture(scope="session")
def t2w_grid():
    return Geometry.of(phantom().exam.t2w)


@pytest.fixture(scope="session")
def place(tmp_path_factory, t2w_grid):
    """`place(kind, path)` puts one of the phantom's scans or masks at a path, in the format of its suffix."""
    folder, made = tmp_path_factory.mktemp("phantom"), phantom()
    zones = made.gland.astype("uint8")
    zones[:, 130:] *= 2
    masks = {"lesion": made.lesion, "gland": made.gland, "zones": zones, "empty": made.gland & False}
    images = {scan: getattr(made.exam, scan) for scan in ("t2w", "adc", "hbv")}
    images |= {kind: to_image(mask, t2w_grid) for kind, mask in masks.items()}

    def place(kind, path):
        """Files of one kind are hard links, so a test must replace one rather than write into it."""
        original = folder / f"{kind}.{path.name.rpartition('.')[2].replace('gz', 'nii.gz')}"
        if not original.exists():
            sitk.WriteImage(images[kind], original)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        os.link(original, path)
        return path

    return place


@pytest.fixture(scope="session")
def place_exam(place):
    def place_exam(folder, case):
        """The phantom, with a few voxels of its T2 changed so that no two cases are copies of one exam."""
        for scan in ("adc", "hbv"):
            place(scan, folder / f"{case}_{scan}.mha")
        t2w = sitk.Image(phantom().exam.t2w)
        for x, byte in enumerate(zlib.crc32(case.encode()).to_bytes(4)):
            t2w[x, 0, 0] = byte
        sitk.WriteImage(t2w, folder / f"{case}_t2w.mha")
        return t2w

    return place_exam
