"""The PI-CAI detection map, the gland mask and the probability volume, on the T2's exact grid."""

import errno
import os
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from cspca.system.storage import whole_file

DETECTION_MAP_NAME = "cspca_detection_map.mha"
GLAND_MASK_NAME = "gland_mask.mha"
PROBABILITIES_NAME = "lesion_probability.mha"
FASTEST_COMPRESSION = 1


def write_volume(image: sitk.Image, path: Path) -> None:
    """Write a compressed volume, whole or not at all.

    It is read back, because on a full disk ITK can leave a file cut short and report nothing.

    Raises:
        OSError: The folder cannot be written, or the disk is full.
    """
    full_disk = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
    with whole_file(path) as partial:
        partial.touch()  # ITK's own error would not say why a file cannot be made
        try:
            sitk.WriteImage(image, partial, useCompression=True, compressionLevel=FASTEST_COMPRESSION)
            stored = sitk.ReadImage(partial)
        except RuntimeError as cause:
            raise full_disk from cause
        if not np.array_equal(sitk.GetArrayViewFromImage(stored), sitk.GetArrayViewFromImage(image)):
            raise full_disk
