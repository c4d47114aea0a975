"""The one reader of label volumes: plain ones, 3D Slicer's segmentations and DICOM SEG."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from cspca.errors import InputError
from cspca.imaging.geometry import NOTHING, Geometry, Region
from cspca.readers.volumes.images import as_volume, check_size, read_image, volume_stem
from cspca_training.labels.drawing import located

MOST_LABELS = 64
"""A volume with more distinct values than this is a scan."""
TASK_NAME = "dataset.json"


@dataclass(frozen=True, eq=False)
class Segment:
    """One class of a label file. It may be empty.

    Attributes:
        labels: What it is called, the most telling first: its name, DICOM's code for it, or its voxel value.
        value: Its voxel value, or its number in a DICOM SEG.
    """

    labels: tuple[str, ...]
    value: int
    region: Region

    @property
    def label(self) -> str:
        return self.labels[0]

    @property
    def is_named(self) -> bool:
        return not self.label.isdigit()


@dataclass(frozen=True, eq=False)
class Segmentation:
    segments: list[Segment]
    geometry: Geometry


class _Task(msgspec.Struct):
    """nnU-Net's `dataset.json`. Its `labels` map values to names in version 1, and names to values in version 2."""

    labels: dict[str, int | str | list[int]] = {}


def read_segmentation(path: Path, *, scan: Geometry | None = None) -> Segmentation:
    """Every class of a label file. One that was saved with no geometry takes that of `scan`."""
    found = _read(path)
    return Segmentation(found.segments, located(found.geometry, scan, path))


def is_dicom_segmentation(path: Path) -> bool:
    """Whether a file ends in `.dcm` and is not an image. One that is too damaged to tell counts, and is refused."""
    if path.suffix.lower() != ".dcm" or path.name.startswith("."):
        return False
    from pydicom import dcmread

    try:
        return bool(dcmread(path, stop_before_pixels=True, specific_tags=["Modality"]).Modality == "SEG")
    except Exception:
        return True


def task_file(mask: Path) -> Path | None:
    """The `dataset.json` in a mask's folder, or beside its `labelsTr` or the like."""
    folder = mask.absolute().parent
    places = [folder, folder.parent] if folder.name.lower().startswith("labels") else [folder]
    return next((place / TASK_NAME for place in places if (place / TASK_NAME).is_file()), None)


def label_values(marked: NDArray[Any], path: Path) -> list[int]:
    """The distinct labels of a file's marked voxels. A scan or a probability map is refused."""
    values = np.unique(marked)
    if len(values) > MOST_LABELS or not np.allclose(values, np.rint(values), atol=0.01):
        raise InputError(f"{path} holds intensities or probabilities, not labels: give a mask of whole numbers.")
    return sorted({round(value) for value in values.tolist()} - {0})


def _read(path: Path) -> Segmentation:
    if not volume_stem(path.name):
        return _dicom_segmentation(path)
    image = read_image(path)
    if image.HasMetaDataKey("Segment0_Name"):
        return Segmentation(list(_slicer_segments(image, path)), Geometry.of(image))
    volume = as_volume(image, label=str(path))
    return Segmentation(list(_value_segments(volume, path)), Geometry.of(volume))


def _value_segments(volume: sitk.Image, path: Path) -> Iterator[Segment]:
    voxels = sitk.GetArrayViewFromImage(volume)
    marked = Region.of(voxels > 0)
    block = voxels[marked.box.slices]
    present = label_values(block[marked.mask], path)
    rounded = np.rint(block) if block.dtype.kind == "f" else block
    names = _task_names(path)
    for value in sorted({*present, *names} - {0}):
        region = Region.of(rounded == value, marked.box.start) if value in present else NOTHING
        yield Segment((names[value], str(value)) if value in names else (str(value),), value, region)


def _task_names(mask: Path) -> dict[int, str]:
    """The names of a mask's values, if a task file gives them."""
    path = task_file(mask)
    if path is None:
        return {}
    try:
        labels = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_Task).labels
        if all(key.isdigit() for key in labels):
            return {int(value): str(name) for value, name in labels.items()}
        # A region lists its values. The smallest that holds a value is the most telling name for it.
        regions = {name: values if isinstance(values, list) else [int(values)] for name, values in labels.items()}
        return {
            value: name for name in sorted(regions, key=lambda name: -len(regions[name])) for value in regions[name]
        }
    except (OSError, ValueError) as cause:
        raise InputError(f"{path} does not say what the masks' values mean ({cause}): correct its labels.") from cause


def _slicer_segments(image: sitk.Image, path: Path) -> Iterator[Segment]:
    """A segment is one value in one layer. Before Slicer 4.11 each had a layer of its own, and no value."""
    layers = sitk.GetArrayViewFromImage(image).reshape(*Geometry.of(image).shape, -1)
    header = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    for number in takewhile(lambda number: f"Segment{number}_Name" in header, count()):
        value = header.get(f"Segment{number}_LabelValue")
        try:
            layer = layers[..., int(header.get(f"Segment{number}_Layer", number))]
            region = Region.of(layer == int(value) if value else layer > 0)
        except (IndexError, ValueError) as cause:
            raise InputError(f"{path} lists a segment that it does not hold: save it again from Slicer.") from cause
        yield Segment((header[f"Segment{number}_Name"],), int(value or number + 1), region)


def _dicom_segmentation(path: Path) -> Segmentation:
    import highdicom as hd

    segments = []
    try:
        with warnings.catch_warnings(action="ignore"):  # highdicom's warnings quote the patient's name
            dataset = hd.seg.segread(path)
            grid = dataset.get_volume_geometry()
            if grid is None:
                raise InputError(f"{path} has slices that are not parallel and evenly spaced: export it as NIfTI.")
            check_size(grid.spatial_shape, label=str(path))
            for number in dataset.segment_numbers:
                voxels = dataset.get_volume(segment_numbers=[number]).array[..., 0]
                label_values(voxels[voxels > 0], path)
                description = dataset.get_segment_description(number)
                labels = description.segment_label, description.segmented_property_type.meaning
                segments.append(Segment(labels, number, Region.of(voxels > 0)))
    except (InputError, MemoryError):
        raise
    except Exception as cause:
        raise InputError(
            f"{path} is not a label file, or is damaged: give a DICOM SEG, or a .nii.gz, .nrrd or .mha volume."
        ) from cause
    direction = tuple(grid.direction[:, ::-1].ravel().tolist())
    return Segmentation(segments, Geometry(grid.spatial_shape[::-1], grid.spacing[::-1], grid.position, direction))
