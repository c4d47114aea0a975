"""`cspca prepare` against picai_prep's `Sample.preprocess` to the same grid, in CPU seconds a case on one thread.

    python benchmarks/prepare_speed.py

It takes the real positive exams in $CSPCA_SHARED, as they are (384 pixels across) and resampled to 640 and 1024.
"Resampling" is what `Sample.preprocess` does: three scans and a lesion mask, from memory to memory. "Whole case" adds
reading and writing on both sides, as picai_prep's mha2nnunet does them, and on ours also the checks of the scans and
the gland and zone masks.
"""

import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import SimpleITK as sitk

from cspca.geometry import Geometry
from cspca.preprocessing import to_working_grid
from cspca.quiet import import_quietly
from cspca.working import SPACING, working_grid
from cspca_training.preparation.case import prepare_case
from cspca_training.preparation.legend import Legend
from cspca_training.preparation.masks import read_mask
from cspca_training.preparation.sources import Entry, find_entries

DATA = Path(os.environ.get("CSPCA_SHARED", Path(__file__).parents[2] / "shared")) / "data"
REPEATS = 3
peer = import_quietly("picai_prep.preprocessing")


def cpu_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def copy_with_width(entry: Entry, width: int, folder: Path) -> None:
    """Copy a case into another PI-CAI download, with its T2 and masks at `width` pixels across."""
    for path in (*entry.source.paths.values(), *entry.labels.files):
        (target := folder / path.relative_to(DATA)).parent.mkdir(parents=True, exist_ok=True)
        image = sitk.ReadImage(path)
        if image.GetWidth() != 384 or width == 384:
            shutil.copyfile(path, target)
            continue
        interpolator = sitk.sitkLinear if path.suffix == ".mha" else sitk.sitkNearestNeighbor
        spacing = (*(step * 384 / width for step in image.GetSpacing()[:2]), image.GetSpacing()[2])
        grid = (width, width, image.GetDepth()), sitk.Transform(), interpolator, image.GetOrigin(), spacing
        sitk.WriteImage(sitk.Resample(image, *grid, image.GetDirection()), target, useCompression=True)


def time_case(entry: Entry, scratch: Path) -> list[float]:
    """Our and their resampling, then our and their whole case."""
    exam, lesions = entry.source.read().exam, read_mask(entry.labels.lesion_mask)
    paths = [*entry.source.paths.values(), entry.labels.lesion_mask]
    images, grid = [sitk.ReadImage(path) for path in paths], working_grid(Geometry.of(exam.t2w))
    settings = peer.PreprocessingSettings(matrix_size=list(grid.shape), spacing=SPACING[::-1])

    def preprocess(images: list[sitk.Image]) -> list[sitk.Image]:
        sample = peer.Sample(scans=images[:3], lbl=images[3], settings=settings)
        sample.preprocess()
        return [*sample.scans, sample.lbl]

    def convert() -> None:
        for number, image in enumerate(preprocess([sitk.ReadImage(path) for path in paths])):
            sitk.WriteImage(image, scratch / f"{number}.nii.gz", useCompression=True)

    return [
        cpu_seconds(lambda: (to_working_grid(exam), lesions.on(grid))),
        cpu_seconds(lambda: preprocess(images)),
        cpu_seconds(lambda: list(prepare_case(entry, legend=Legend(), dataset=scratch))),
        cpu_seconds(convert),
    ]


def main() -> None:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    positives = [entry for entry in find_entries(DATA / "exams") if entry.labels.positive]
    print(f"Mean CPU seconds of {len(positives)} exams: ours, picai_prep's, and the ratio")
    for width in (384, 640, 1024):
        with tempfile.TemporaryDirectory() as name:
            for entry in positives:
                copy_with_width(entry, width, Path(name))
            times = [time_case(entry, Path(name)) for entry in find_entries(Path(name, "exams"))]
        ours, theirs, our_whole, their_whole = map(statistics.mean, zip(*times, strict=True))
        print(
            f"{width:5}  resampling {ours:.3f} {theirs:.3f} {theirs / ours:4.1f}x"
            f"   whole case {our_whole:.3f} {their_whole:.3f} {their_whole / our_whole:4.1f}x"
            f"   our whole case against their resampling alone {theirs / our_whole:4.1f}x"
        )


if __name__ == "__main__":
    main()
