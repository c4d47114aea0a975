"""What the comparisons run on. Everything is made in a scratch folder, when it is first needed."""

import os
import shutil
import statistics
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

import SimpleITK as sitk

from comparisons.timing import CSPCA, Run, run
from cspca_training.labels.picai_labels import EXPERT_LESIONS, GLANDS, ZONES

REPOSITORY = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("CSPCA_SHARED", REPOSITORY.parent / "shared")).resolve()
EXAMS, LABELS, STUDIES = SHARED / "data/exams", SHARED / "data/picai_labels", SHARED / "data/dicom"
NATIVE_WIDTH = 384
WIDTHS = (NATIVE_WIDTH, 640, 1024)


@dataclass
class Inputs:
    scratch: Path
    given_dataset: Path | None
    _seconds: dict[tuple[str, Path, bool], float] = field(default_factory=dict)

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))

    def download(self, width: int, *, copies: int = 1) -> Path:
        """The real exams and their masks as a PI-CAI download, with T2s this wide, each under `copies` names."""
        folder = self.scratch / f"download-{width}-{copies}"
        if not folder.exists():
            if copies == 1:
                _write_download(folder, width)
            else:
                _link_copies(self.download(width), folder, copies)
        return folder

    def t2w_scans(self, width: int) -> list[Path]:
        return sorted(self.download(width).glob("images/*_t2w.mha"))

    def further_case_seconds(self, command: str, width: int, *, copies: int, float32: bool = False) -> float:
        """What each case beyond the real exams adds to a cspca command that is given `copies` of each."""
        few, many = (self.download(width, copies=count) / "images" for count in (1, copies))
        further = self.command_seconds(command, many, float32=float32) - self.command_seconds(
            command, few, float32=float32
        )
        return further / (copies - 1) / len(self.t2w_scans(width))

    def command_seconds(self, command: str, source: Path, *, float32: bool = False) -> float:
        """The time of a cspca command on an input. It is run once, whichever rows ask."""
        if (command, source, float32) not in self._seconds:
            output = self.new_folder()
            self._seconds[command, source, float32] = run(CSPCA, command, source, "-o", output, float32=float32).seconds
            shutil.rmtree(output)
        return self._seconds[command, source, float32]

    def baseline_case_seconds(self, width: int) -> float:
        """The baseline's time for an exam, without its loading."""
        done = self._native_baseline_run if width == NATIVE_WIDTH else self.wide_baseline_runs[width]
        each = [float(line.split()[1]) for line in done.lines if "_t2w.mha " in line]  # from "NAME SECONDS s"
        return statistics.mean(each[-3:])

    @cached_property
    def _native_baseline_run(self) -> Run:
        return run(*self.baseline, *self.t2w_scans(NATIVE_WIDTH)[:4])

    @cached_property
    def dataset(self) -> Path:
        if self.given_dataset:
            return self.given_dataset
        run(CSPCA, "prepare", EXAMS, "-o", folder := self.new_folder())
        return folder

    @cached_property
    def baseline(self) -> tuple[object, ...]:
        """The baseline's arguments, but for the T2 files."""
        script, weights = SHARED / "tools/baseline_unet.py", self.new_folder()
        run(script, "init", weights)
        return script, "run", weights, self.new_folder()

    @cached_property
    def wide_baseline_runs(self) -> dict[int, Run]:
        """The baseline on the first exam at each larger width. It takes up to a minute, so one run serves every row."""
        return {width: run(*self.baseline, self.t2w_scans(width)[0]) for width in WIDTHS if width != NATIVE_WIDTH}


def _write_download(folder: Path, width: int) -> None:
    for t2w in EXAMS.glob("*/*_t2w.mha"):
        case = t2w.name.removesuffix("_t2w.mha")
        for scan in t2w.parent.glob(f"{case}_*.mha"):
            _copy_at_width(scan, folder / "images" / scan.name, width)
        for kind in (EXPERT_LESIONS / "resampled", EXPERT_LESIONS / "Pooch25", GLANDS, ZONES):
            if (mask := LABELS / kind / f"{case}.nii.gz").exists():
                _copy_at_width(mask, folder / "picai_labels" / kind / mask.name, width)


def _copy_at_width(source: Path, target: Path, width: int) -> None:
    """Resample what lies on the T2's grid, and copy the rest."""
    target.parent.mkdir(parents=True, exist_ok=True)
    image = sitk.ReadImage(source)
    if image.GetWidth() != NATIVE_WIDTH or width == NATIVE_WIDTH:
        shutil.copyfile(source, target)
        return
    interpolator = sitk.sitkLinear if source.suffix == ".mha" else sitk.sitkNearestNeighbor
    spacing = (*(step * NATIVE_WIDTH / width for step in image.GetSpacing()[:2]), image.GetSpacing()[2])
    grid = (width, width, image.GetDepth()), sitk.Transform(), interpolator, image.GetOrigin(), spacing
    sitk.WriteImage(sitk.Resample(image, *grid, image.GetDirection()), target, useCompression=True)


def _link_copies(download: Path, folder: Path, copies: int) -> None:
    """A number in front of its name makes each copy another patient's."""
    for file in filter(Path.is_file, download.rglob("*")):
        (parent := folder / file.parent.relative_to(download)).mkdir(parents=True, exist_ok=True)
        for copy in range(1, copies + 1):
            (parent / f"{copy}{file.name}").hardlink_to(file)
