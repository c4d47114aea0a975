"""The check of the anatomy: true exams pass, and wrong scans get no score, with the right one blamed."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from scipy import ndimage

from cspca import CspcaError, Detector
from cspca.imaging.geometry import Geometry, Region
from cspca.imaging.resampling import resample, to_image
from cspca.imaging.scans import Scan
from cspca.phantom import phantom
from cspca.pipeline.anatomy import anatomy_doubts
from cspca.pipeline.grid import to_working_grid
from cspca.pipeline.neighbourhood import Neighbourhood
from cspca.readers.scans import read_exam
from readers.images import mapped, moved

NOISE = np.random.default_rng(0)


@pytest.fixture(scope="module")
def one_fold():
    return Detector.load(fold=0)


@pytest.fixture(scope="module")
def real_glands(shared, real_exams):
    """Each real exam on its working grid, with its AI-made gland mask."""
    masks = shared / "data/picai_labels/anatomical_delineations/whole_gland/AI/Bosma22b"
    working = {name: to_working_grid(exam) for name, exam in real_exams.items()}
    return [
        (Region.of(resample(sitk.ReadImage(masks / f"{name}.nii.gz"), exam.grid) > 0.5), exam)
        for name, exam in working.items()
    ]


def with_scans(exam, change):
    return replace(exam, channels=np.stack(change(*exam.channels.astype(np.float32))).astype(np.float16))


def coil_shading(shape):
    _, y, x = np.indices(shape)
    return 1 + 5 / (1 + ((y - 120) ** 2 + (x - 96) ** 2) / 18**2) ** 1.5


def unmasked(adc):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 1500, adc.shape), (0, 1, 1))
    return np.where(adc > 200, adc, np.abs(500 + noise))


TRUE_EXAMS = {
    "as they are": lambda t2w, adc, hbv: (t2w, adc, hbv),
    "no high-b scan": lambda t2w, adc, hbv: (t2w, adc, 0 * hbv),
    "ADC fitted to high b-values": lambda t2w, adc, hbv: (t2w, 0.7 * adc, hbv),
    "ADC fitted from b = 0": lambda t2w, adc, hbv: (t2w, 1.25 * adc, hbv),
    "noise for fat and bone": lambda t2w, adc, hbv: (t2w, unmasked(adc), hbv),
    "loud noise there": lambda t2w, adc, hbv: (t2w, np.where(adc > 200, adc, NOISE.uniform(0, 4095, adc.shape)), hbv),
    "an endorectal coil": lambda t2w, adc, hbv: (t2w * coil_shading(t2w.shape), adc, hbv * coil_shading(t2w.shape)),
    "an empty bladder": lambda t2w, adc, hbv: (t2w, np.minimum(adc, 1900), hbv),
    "coarse diffusion": lambda t2w, adc, hbv: (t2w, *ndimage.gaussian_filter([adc, hbv], (0, 0, 1.5, 1.5))),
}


@pytest.mark.parametrize("form", TRUE_EXAMS)
def test_true_exams_raise_no_doubt(real_glands, form):
    doubts = [list(anatomy_doubts(gland, with_scans(exam, TRUE_EXAMS[form]))) for gland, exam in real_glands]
    assert doubts == [[]] * len(real_glands)


def test_a_gland_that_is_the_t2s_negative_is_doubted_however_well_the_rest_agrees(one_fold, monkeypatch):
    monkeypatch.setattr(Neighbourhood, "tissue_correlation", lambda self: 1.0)
    exam = to_working_grid(phantom().exam)
    inverted = with_scans(exam, lambda t2w, adc, hbv: (t2w, 3000 * np.exp(-adc / 1250), hbv))
    (doubt,) = anatomy_doubts(one_fold.find(exam).gland, inverted)
    assert "exponential map" in doubt.reason


def test_most_adc_maps_of_other_patients_are_doubted(real_glands):
    doubted = []
    for (gland, exam), (_, other) in permutations(real_glands[::2], 2):
        channels = exam.channels.copy()
        channels[1:] = other.channels[1:, np.arange(len(channels[0])).clip(max=len(other.channels[0]) - 1)]
        doubted.append(any(one.scan is Scan.ADC for one in anatomy_doubts(gland, replace(exam, channels=channels))))
    assert sum(doubted) >= 0.8 * len(doubted)


def test_every_real_exam_is_doubted_with_front_and_back_swapped(real_glands):
    for gland, exam in real_glands:
        turned = Region.of(gland.dense(exam.grid.shape)[:, ::-1, ::-1])
        (doubt,) = anatomy_doubts(turned, replace(exam, channels=exam.channels[:, :, ::-1, ::-1]))
        assert "bladder behind" in doubt.reason


def with_axes(exam, *signs):
    """As saved from a bare array, with no orientation."""
    scans = {}
    for scan, image in exam.scans.items():
        scans[scan] = sitk.Resample(image, exam.t2w)
        scans[scan].SetDirection(np.diag(signs).ravel().tolist())
    return scans


def t1_like(exam):
    adc = resample(exam.adc, Geometry.of(exam.t2w))
    return mapped(exam.t2w, lambda t2w: np.where(adc > 900, 150 - adc / 30, t2w))


def at_adc_level(scan):
    return mapped(scan, lambda voxels: voxels * 1800 / np.percentile(voxels[voxels > 0], 80))


WRONG_SCANS = {
    "an offset": ("adc reads high", lambda exam: {"adc": mapped(exam.adc, lambda adc: adc + 1024)}),
    "normalised": (
        "adc (reads|has values)",
        lambda exam: {"adc": mapped(exam.adc, lambda v: v / np.percentile(v, 99))},
    ),
    "exponential": ("adc is not bright", lambda exam: {"adc": mapped(exam.adc, lambda v: 3000 * np.exp(-v / 1250))}),
    "high-b as ADC": ("adc is not bright", lambda exam: {"adc": at_adc_level(exam.hbv)}),
    "noise as ADC": ("adc holds noise", lambda exam: {"adc": mapped(exam.adc, lambda v: NOISE.gamma(6, 200, v.shape))}),
    "noise as T2": ("t2w holds noise", lambda exam: {"t2w": mapped(exam.t2w, lambda v: NOISE.gamma(6, 50, v.shape))}),
    "front and back swapped": ("t2w shows the bladder behind", lambda exam: with_axes(exam, -1.0, -1.0, 1.0)),
    "head and foot swapped": ("t2w shows the bladder below", lambda exam: with_axes(exam, -1.0, 1.0, -1.0)),
    "an ADC far to the side": ("adc misses", lambda exam: {"adc": moved(exam.adc, by=(85, 0, 0))}),
    "an ADC far up": ("adc (misses|does not show the same)", lambda exam: {"adc": moved(exam.adc, by=(0, 0, 30))}),
}


@pytest.mark.parametrize("form", WRONG_SCANS)
def test_a_wrong_scan_is_refused_and_blamed(one_fold, exam, form):
    cause, change = WRONG_SCANS[form]
    with pytest.raises(CspcaError, match=f"given as {cause}"):
        one_fold.predict(**{"t2w": exam.t2w, "adc": exam.adc} | change(exam))


def test_a_t1_gets_no_score_and_is_blamed_if_a_gland_is_found_on_it(one_fold, exam):
    prediction = one_fold.predict(t2w=t1_like(exam), adc=exam.adc, allow_doubts=True)
    assert prediction.likelihood is None or "t2w shows urine as dark" in prediction.doubts[0]


def test_a_t1_is_told_from_the_t2_in_every_real_exam(real_glands):
    def as_t1(t2w, adc, hbv):
        return np.where(adc > 900, np.median(t2w) * (1.5 - adc / 3000), t2w), adc, hbv

    blamed = [[doubt.scan for doubt in anatomy_doubts(gland, with_scans(exam, as_t1))] for gland, exam in real_glands]
    assert blamed == [[Scan.T2W]] * len(real_glands)


def test_a_low_b_value_is_no_adc_and_no_high_b_scan(one_fold, shared, real_exams):
    exam = real_exams["11373_1001396"]
    headers = (pydicom.dcmread(file) for file in (shared / "data/dicom/ProstateX-0000").rglob("*") if file.is_file())
    images = [header for header in headers if header.get("SequenceName", "").startswith("*ep_b50t")]
    images.sort(key=lambda image: image.ImagePositionPatient[2])
    low_b = to_image(np.stack([image.pixel_array for image in images]), Geometry.of(exam.adc))
    with pytest.raises(CspcaError, match="as a low b-value image does"):
        one_fold.predict(t2w=exam.t2w, adc=mapped(low_b, lambda voxels: voxels * 1400 / np.percentile(voxels, 90)))
    assert "as a low b-value scan does" in read_exam(t2w=exam.t2w, adc=exam.adc, hbv=low_b).notes[0]


def simulated_brain():
    """White and grey matter around two ventricles, as T2 and ADC on the phantom's grid."""
    grid = Geometry.of(phantom().exam.t2w)
    z, y, x = (np.indices(grid.shape).T - np.array(grid.shape) / 2).T * np.reshape(grid.spacing[::-1], (3, 1, 1, 1))
    folds = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=grid.shape), (1, 4, 4))
    water = np.clip(folds / folds.std() * 0.08 + 0.05, 0, 1) + (np.hypot(np.hypot((abs(x) - 9) * 2.5, y / 1.5), z) < 14)
    inside = np.hypot(x / 68, y / 82) < 1
    scans = [np.where(inside, base + gain * water, 0).astype(np.float32) for base, gain in ((250, 700), (720, 2200))]
    return [to_image(scan, grid) for scan in scans]


def test_a_simulated_brain_gets_no_score(one_fold):
    t2w, adc = simulated_brain()
    prediction = one_fold.predict(t2w=t2w, adc=sitk.BinShrink(adc, (3, 3, 1)), allow_doubts=True)
    assert prediction.likelihood is None or prediction.doubts


def test_a_gland_outlined_in_a_simulated_brain_is_doubted():
    t2w, adc = simulated_brain()
    brain = to_working_grid(replace(phantom().exam, t2w=t2w, adc=adc, hbv=None))
    (doubt,) = anatomy_doubts(Region.of(np.ones((14, 50, 56), dtype=bool), (3, 70, 68)), brain)
    assert "such as a brain" in doubt.reason
