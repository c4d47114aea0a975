"""What a reader's own viewer calls each slice of a scene."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cspca.imaging.geometry import Geometry
from cspca.imaging.working import slice_axis

if TYPE_CHECKING:
    from pydicom import Dataset

MISSING = "filled-in slice"


def slice_names(view: Geometry, t2w: Geometry, datasets: Sequence[Dataset]) -> list[str]:
    """The scanner's series and image numbers for DICOM, and else the slice's place in its file, from 1."""
    if not datasets:
        across = slice_axis(t2w)
        corners = view.to_patient([(z, 0, 0) for z in range(view.shape[0])])
        places = np.rint(t2w.to_indices(corners)[:, 2 - across]).astype(int)
        return [f"slice {place + 1} of {t2w.size[across]}" for place in places]
    names, positions = zip(*_images(datasets), strict=True)
    slices = np.rint(view.to_indices(np.array(positions, float))[:, 0]).astype(int)
    by_slice = dict(zip(slices.tolist(), names, strict=True))
    return [by_slice.get(z, MISSING) for z in range(view.shape[0])]


def _images(datasets: Sequence[Dataset]) -> Iterator[tuple[str, Sequence[float]]]:
    """The name and the position of each image or frame."""
    series_number = datasets[0].get("SeriesNumber")
    series = "" if series_number is None else f"series {series_number}, "
    for dataset in datasets:
        frames = dataset.get("PerFrameFunctionalGroupsSequence", ())
        for number, frame in enumerate(frames, 1):
            yield f"{series}frame {number}", frame.PlanePositionSequence[0].ImagePositionPatient
        if not frames:
            image = dataset.get("InstanceNumber")
            yield series + ("unnumbered image" if image is None else f"image {image}"), dataset.ImagePositionPatient
