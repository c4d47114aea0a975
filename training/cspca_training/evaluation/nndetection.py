"""nnDetection's `<case>_boxes.pkl` files as detection maps, read without running anything that they name."""

import pickle
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from cspca.errors import InputError
from cspca.imaging.geometry import Box, Geometry
from cspca_training.evaluation.box_maps import box_detections
from cspca_training.evaluation.maps import DetectionMap

BOXES_SUFFIX = "_boxes.pkl"
LARGEST_FILE_BYTES = 2**24
NUMBER_TYPES = {"b1", "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"}

Length = Annotated[int, Meta(ge=1, le=4096)]
Positive = Annotated[float, Meta(gt=0)]


class _Boxes(Struct):
    """A box is (z1, y1, z2, y2, x1, x2) in array indices, with both ends one voxel outside the object."""

    pred_boxes: list[Annotated[list[Annotated[float, Meta(ge=-1e6, le=1e6)]], Meta(min_length=6, max_length=6)]]
    pred_scores: list[Annotated[float, Meta(ge=0, le=1)]]
    original_size_of_raw_data: tuple[Annotated[int, Meta(ge=1, le=512)], Length, Length]
    itk_origin: tuple[float, float, float]
    itk_spacing: tuple[Positive, Positive, Positive]
    itk_direction: Annotated[tuple[float, ...], Meta(min_length=9, max_length=9)]
    restore: bool = True

    def __post_init__(self) -> None:
        if len(self.pred_boxes) != len(self.pred_scores):
            raise ValueError("it does not have one score a box")
        if not self.restore:
            raise ValueError("its boxes lie on nnDetection's preprocessed grid")


def read_boxes(path: Path) -> DetectionMap:
    boxes = _read(path)
    shape = boxes.original_size_of_raw_data
    scored = zip(boxes.pred_scores, map(_box_inside, boxes.pred_boxes), strict=True)
    geometry = Geometry(shape[::-1], boxes.itk_spacing, boxes.itk_origin, boxes.itk_direction)
    return DetectionMap(path=path, detections=box_detections(scored, shape), geometry=geometry)


def _box_inside(corners: list[float]) -> Box:
    ends = np.trunc(corners)
    return Box.between(ends[[0, 1, 4]] + 1, ends[[2, 3, 5]])


def _read(path: Path) -> _Boxes:
    try:
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise ValueError("it is far too large")
        with path.open("rb") as file:
            content = _NumbersUnpickler(file).load()
        fields = {name: value.values if isinstance(value, _Array) else value for name, value in content.items()}
        return msgspec.convert(fields, _Boxes)
    except Exception as cause:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} cannot be read as nnDetection's boxes ({cause}): use its val_predictions or test_predictions."
        ) from cause


class _NumberType:
    """Stands in for `numpy.dtype`, whose own unpickling admits arrays of objects."""

    def __init__(self, code: str, *_: object) -> None:
        if code not in NUMBER_TYPES:
            raise pickle.UnpicklingError(f"it holds an array of {code}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(">" if state[1] == ">" else "<")


class _Array:
    """Stands in for `numpy.ndarray`, and holds nested lists."""

    def __init__(self, *_: object) -> None:
        self.values: object = []

    def __setstate__(self, state: tuple[int, tuple[int, ...], _NumberType, bool, bytes]) -> None:
        _, shape, kind, fortran, content = state
        self.values = _from_buffer(content, kind, shape, "F" if fortran else "C")


def _from_buffer(content: bytes, kind: _NumberType, shape: tuple[int, ...] = (), order: str = "C") -> object:
    numbers = np.frombuffer(content, kind.dtype).reshape(shape, order="F" if order == "F" else "C")
    return numbers.tolist() if numbers.size else []


class _NumbersUnpickler(pickle.Unpickler):
    """Builds containers and numbers. It imports nothing, and knows NumPy's names only to put stand-ins for them."""

    def find_class(self, module: str, name: str) -> object:
        stand_ins = {
            "dtype": _NumberType,
            "ndarray": _Array,
            "_reconstruct": _Array,
            "_frombuffer": lambda *arguments: _from_buffer(*arguments),
            "scalar": lambda kind, content: _from_buffer(content, kind),
        }
        if module.partition(".")[0] != "numpy" or name not in stand_ins:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return stand_ins[name]
