"""How a starter model does on its 11 real exams, each scored by the fold that held it out.

    python benchmarks/real_exams.py DATA DATASET MODEL

DATASET is DATA/exams, prepared. A line for each exam gives its candidates, and its gland and peripheral zone against
the AI-made masks. Each real lesion is then compared with its mask, and scored again on blurred and rescaled scans.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from cspca import Detector
from cspca.imaging.lesion import axial_diameter_mm
from cspca.pipeline.measurements import level_of, side_of, zone_of
from cspca.readers.scans import read_exam
from cspca_training.starter.patients import open_exams

LEAST_IOU = 0.1
"""PI-CAI's rule for a hit."""
BLUR_MM = 0.8


def shared_voxels(one, other):
    return np.count_nonzero(one.within(other.box) & other.mask)


def dice(one, other):
    return 2 * shared_voxels(one, other) / (one.voxels + other.voxels)


def hit(prediction, mask):
    """The highest-scoring candidate that hits the mask, if any."""
    for lesion in prediction.lesions:
        shared = shared_voxels(lesion.region, mask)
        if shared >= LEAST_IOU * (lesion.region.voxels + mask.voxels - shared):
            return lesion
    return None


def blurred(image):
    image = sitk.Cast(image, sitk.sitkFloat32)
    return sitk.RecursiveGaussian(sitk.RecursiveGaussian(image, BLUR_MM, direction=0), BLUR_MM, direction=1)


def variants(exam):
    yield "blurred", replace(exam, **{str(scan): blurred(image) for scan, image in exam.scans.items()})
    for factor in (0.9, 1.1):
        yield f"ADC x {factor}", replace(exam, adc_factor=exam.adc_factor * factor)


def scored(lesion):
    """A suspicious candidate's score has a star."""
    return f"{lesion.score:.2f}{'*' * lesion.suspicious}" if lesion else "missed"


def print_lesion(detector, prediction, case, dataset):
    mask, labels = dataset.truth(case).lesion, dataset.labels(case)
    lesion = hit(prediction, mask)
    if lesion is None:
        print("    lesion missed")
        return
    side, level = side_of(labels.lesion, labels.gland, case.grid), level_of(labels.lesion, labels.gland)
    zone = zone_of(labels.lesion, labels.gland, labels.peripheral_zone)
    print(f"    mask:  {side} {level} {zone}, {axial_diameter_mm(mask, case.native):.1f} mm")
    print(f"    found: {lesion.side} {lesion.level} {lesion.zone}, {lesion.axial_diameter_mm:.1f} mm, {scored(lesion)}")
    for name, exam in variants(prediction.exam):
        print(f"    {name}: {scored(hit(detector.predict_exam(exam), mask))}")


def main(data, dataset, model):
    exams = open_exams(Path(dataset))
    glands = []
    for case in exams.cases:
        detector = Detector.load(model, fold=case.fold)
        paths = {scan: Path(data, "exams", case.patient, f"{case.name}_{scan}.mha") for scan in ("t2w", "adc", "hbv")}
        prediction = detector.predict_exam(read_exam(**paths))
        found, labels = prediction.findings, exams.labels(case)
        zone_dice = dice(found.peripheral_zone, labels.peripheral_zone) if found.peripheral_zone else np.nan
        glands.append([found.gland.voxels / labels.gland.voxels, dice(found.gland, labels.gland), zone_dice])
        candidates = " ".join(map(scored, prediction.lesions))
        print(case.name, "csPCa" if case.positive else "negative", np.round(glands[-1], 2), candidates)
        if case.positive:
            print_lesion(detector, prediction, case, exams)
    print("Mean volume ratio, gland Dice and peripheral zone Dice:", np.mean(glands, axis=0).round(3))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
