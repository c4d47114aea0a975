"""A volume file as a scan, on disk or in a zip."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cspca.errors import InputError
from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image
from cspca.readers.discovery.files import READ_ERRORS, InputFile
from cspca.readers.scans import Volume
from cspca.readers.series.scans import trace_image
from cspca.readers.volumes.images import read_layout, read_volume, read_volumes
from cspca.readers.volumes.naming import printable

DATA_SUFFIXES = (".raw", ".zraw", ".RAW", ".ZRAW")


@dataclass(frozen=True)
class VolumeFile:
    """`volumes` picks from a 4D file. Several are diffusion directions at one b-value, and are combined."""

    file: InputFile
    volumes: tuple[int, ...] = ()

    @property
    def path(self) -> Path | None:
        return None if self.file.member else Path(self.file.path)

    @property
    def label(self) -> str:
        return printable(self.file.location.name)

    def stamp(self) -> str:
        stamps = [f"{file.stamp()} {file.sample_checksum()}" for file in (self.file, *self._data_files())]
        return " ".join([*stamps, *map(str, self.volumes)])

    def read(self) -> Volume:
        with self._on_disk() as path:
            if not self.volumes:
                return Volume(self.label, read_volume(path, label=self.label))
            geometry, volumes = read_volumes(path, label=self.label)
        if max(self.volumes) >= len(volumes):
            raise InputError(f"{self.label} has {len(volumes)} volumes, fewer than are listed for it: check the list.")
        image = to_image(trace_image([volumes[index] for index in self.volumes]), geometry)
        combined = f"{self.label} has several volumes at one b-value, whose geometric mean was taken."
        return Volume(self.label, image, (combined,) if len(self.volumes) > 1 else ())

    def layout(self) -> tuple[Geometry, int]:
        """Its grid and its number of volumes, from its header alone."""
        with self._on_disk() as path:
            return read_layout(path, label=self.label)

    def datasets(self) -> tuple[()]:
        return ()

    @contextmanager
    def _on_disk(self) -> Iterator[Path]:
        if self.path:
            yield self.path
            return
        try:
            with tempfile.TemporaryDirectory() as folder:
                for file in (self.file, *self._data_files()):
                    Path(folder, file.location.name).write_bytes(file.read())
                yield Path(folder, self.file.location.name)
        except READ_ERRORS as cause:
            raise InputError(f"{self.label} cannot be unpacked to a temporary folder: unpack its zip first.") from cause

    def _data_files(self) -> list[InputFile]:
        """A detached header's voxels."""
        location = self.file.location
        if location.suffix.lower() != ".mhd":
            return []
        return [file for file in (self.file.beside(location.stem + end) for end in DATA_SUFFIXES) if file.exists()]
