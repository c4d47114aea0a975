"""Where a bank keeps its voxels: on the device if they fit, and otherwise in a file."""

import math
import os
import tempfile
import weakref
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

MEMORY_SHARE = 0.3
"""The share of a device's memory that a bank may take. The network needs the rest."""


class Store(Protocol):
    """Slices of equal shape, which are appended once and then read at random."""

    def append(self, slices: NDArray[np.generic]) -> None: ...

    def read(self, rows: Tensor) -> Tensor:
        """The slices at (n,) rows, on the device that trains."""


def fits(size: int, device: torch.device) -> bool:
    """Whether a bank of so many bytes may be kept in a device's memory."""
    if device.type == "cuda":
        return size <= MEMORY_SHARE * torch.cuda.get_device_properties(device).total_memory
    return size <= MEMORY_SHARE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class DeviceStore:
    def __init__(self, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> None:
        self._slices, self._filled = torch.empty(shape, dtype=dtype, device=device), 0

    def append(self, slices: NDArray[np.generic]) -> None:
        self._slices[self._filled : self._filled + len(slices)] = torch.from_numpy(slices)
        self._filled += len(slices)

    def read(self, rows: Tensor) -> Tensor:
        return self._slices.index_select(0, rows)


class FileStore:
    """A temporary file without a name, so that it goes with the process however that ends."""

    def __init__(self, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device, folder: Path | None) -> None:
        self._shape, self._dtype, self._device = shape[1:], dtype, device
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, slices: NDArray[np.generic]) -> None:
        self._file.write(slices.tobytes())
        self._file.flush()

    def read(self, rows: Tensor) -> Tensor:
        slices = torch.empty((len(rows), *self._shape), dtype=self._dtype, pin_memory=self._device.type == "cuda")
        row_bytes = math.prod(self._shape) * self._dtype.itemsize
        for row, target in zip(rows.tolist(), slices.numpy(), strict=True):
            self._file.seek(row * row_bytes)
            self._file.readinto(target.data)
        return slices.to(self._device, non_blocking=True)
