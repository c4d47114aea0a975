"""`viewer.json`: all that the viewer shows of a case. The report holds a copy, and `cspca review` serves it."""

import base64
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from PIL import Image

from cspca.imaging.geometry import Geometry
from cspca.imaging.scans import Scan
from cspca.system.storage import read_versioned
from cspca.writers.report import wording
from cspca.writers.report.extent import Extent
from cspca.writers.report.grey import ADC_STEP, GreyScan
from cspca.writers.report.scene import SCAN_NAMES, Scene, lesion_colour
from cspca.writers.result import Result

FORMAT_VERSION = 1
VIEWER_NAME = "viewer.json"
JPEG_QUALITY = 90


class ViewedScan(Struct, frozen=True, kw_only=True):
    """One panel.

    Attributes:
        slices: Images as data addresses, from foot to head.
        window: The grey levels that are first shown as black and white.
        step: The value of one grey level, if the scan has a unit. Its slices are then stored without loss.
    """

    scan: Scan
    name: str
    slices: list[str]
    window: tuple[float, float]
    step: float | None

    @classmethod
    def of(cls, scan: Scan, grey: GreyScan) -> Self:
        step = ADC_STEP if scan is Scan.ADC else None
        slices = [_address(levels, "png" if step else "jpeg") for levels in grey.levels]
        return cls(scan=scan, name=SCAN_NAMES[scan], slices=slices, window=grey.window, step=step)


class ViewedLesion(Struct, frozen=True, kw_only=True):
    """A candidate. It is widest on its `key_slice`."""

    number: int
    score: float
    suspicious: bool
    description: str
    colour: str
    key_slice: int
    extent: Extent


class ViewerData(Struct, frozen=True, kw_only=True):
    """The content of `viewer.json`. Nothing in it names the patient.

    Attributes:
        centre_mm: The middle of the whole T2.
        model: Its digest.
        grid: `Scene.grid`. The extents have its axes and voxels.
    """

    format_version: int = FORMAT_VERSION
    voxel_hash: str | None
    centre_mm: tuple[float, float, float]
    model: str
    flags: tuple[str, ...]
    grid: Geometry
    slice_names: list[str]
    gland_slice: int
    gland: Extent | None
    lesions: list[ViewedLesion]
    scans: list[ViewedScan]

    @classmethod
    def of(cls, scene: Scene, result: Result, *, t2w: Geometry, slice_names: Sequence[str]) -> Self:
        lesions = [
            ViewedLesion(
                number=lesion.number,
                score=lesion.score,
                suspicious=lesion.suspicious,
                description=f"{wording.place(lesion)}, {wording.diameter(lesion)}, "
                f"score {wording.score(lesion, result.threshold)}",
                colour=lesion_colour(lesion.number),
                key_slice=region.widest_slice,
                extent=Extent.of(region, scene.grid),
            )
            for lesion, region in zip(result.lesions, scene.lesions, strict=True)
        ]
        return cls(
            voxel_hash=result.voxel_hash,
            centre_mm=tuple(t2w.centre.tolist()),
            model=result.model.digest,
            flags=result.flags,
            grid=scene.grid,
            slice_names=list(slice_names),
            gland_slice=scene.gland_slice,
            gland=Extent.of(scene.gland, scene.grid) if scene.gland.voxels else None,
            lesions=lesions,
            scans=[ViewedScan.of(scan, grey) for scan, grey in scene.scans.items()],
        )


def read_viewer_data(path: Path) -> ViewerData:
    return read_versioned(path, ViewerData, newest=FORMAT_VERSION)


def _address(levels: NDArray[np.uint8], kind: str) -> str:
    content = BytesIO()
    Image.fromarray(levels).save(content, kind, quality=JPEG_QUALITY, compress_level=1)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
