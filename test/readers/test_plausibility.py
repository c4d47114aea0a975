from itertools import pairwise

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from cspca.errors import InputError
from cspca.imaging.geometry import Geometry
from cspca.imaging.resampling import to_image
from cspca.phantom import phantom
from cspca.readers.discovery.search import find_cases
from cspca.readers.scans import read_exam
from cspca.readers.volumes.images import read_geometry
from readers.images import each_scan, mapped, moved, scans_of, voxels


@pytest.fixture(scope="module")
def real_exams(shared):
    return [case.read().exam for case in find_cases(shared / "data/exams")]


def noisy_background(adc):
    noise = np.random.default_rng(0).uniform(0, 4095, adc.GetSize()[::-1])
    return mapped(adc, lambda values: np.where(values > 0, values, noise))


def twelve_bit(t2w):
    """A T2 whose values lie where an ADC map's do."""
    return sitk.Cast(t2w, sitk.sitkFloat32) * 3


def coil_shaded(image, t2w, *, gain=10):
    """The image as a coil 24 mm behind the T2's centre would show it, brighter there by `gain` times its value."""
    geometry = Geometry.of(image)
    points = geometry.to_patient(np.moveaxis(np.indices(geometry.shape), 0, -1))
    offsets = (points - Geometry.of(t2w).centre) @ Geometry.of(t2w).axes - (0, 24, 0)
    return mapped(image, lambda values: values * (1 + gain / (1 + (offsets[..., :2] ** 2).sum(-1) / 18**2) ** 1.5))


def turned(exam, axis, degrees):
    """The exam with its slices at this angle to true axial."""
    t2w = Geometry.of(exam.t2w)
    rotation = Rotation.from_euler(axis, degrees, degrees=True).as_matrix() @ t2w.axes.T
    return each_scan(exam, lambda image: moved(image, rotation=rotation, about=t2w.centre))


OTHER_VENDORS = {
    "a 12-bit T2": lambda exam: (twelve_bit(exam.t2w), exam.adc),
    "a noisy ADC background": lambda exam: (exam.t2w, noisy_background(exam.adc)),
    "an ADC background of -32768": lambda exam: (exam.t2w, mapped(exam.adc, lambda v: np.where(v > 0, v, -32768))),
    "a small ADC field of view": lambda exam: (exam.t2w, exam.adc[27:57, 49:79, :]),
    "an ADC distorted by 8 mm": lambda exam: (exam.t2w, moved(exam.adc, by=(0, 8, 0))),
}


@pytest.mark.parametrize("form", OTHER_VENDORS)
def test_real_exams_are_accepted_as_other_scanners_write_them(real_exams, form):
    assert len(real_exams) == 11
    for exam in real_exams:
        t2w, adc = OTHER_VENDORS[form](exam)
        read = read_exam(t2w=t2w, adc=adc, hbv=exam.hbv)
        assert read.adc_factor == 1
        assert read.hbv is not None or "distorted" in form


def test_swaps_and_high_b_scans_are_refused_in_every_real_exam(real_exams):
    for exam in real_exams:
        with pytest.raises(InputError, match=r"as t2w looks like the ADC map .* swap them"):
            read_exam(t2w=exam.adc, adc=exam.t2w)
        with pytest.raises(InputError, match="no ADC in any usual unit"):
            read_exam(t2w=exam.t2w, adc=exam.hbv)


def test_strong_coil_shading_is_no_reason_to_refuse_a_real_exam(real_exams):
    for exam in real_exams:
        coarse = sitk.Shrink(exam.t2w, (2, 2, 1))
        t2w, hbv = coil_shaded(coarse, coarse), coil_shaded(exam.hbv, coarse)
        assert read_exam(t2w=t2w, adc=exam.adc).doubts == ()
        assert read_exam(t2w=t2w, adc=exam.adc, hbv=hbv).hbv is not None


def test_most_high_b_scans_of_other_patients_are_left_out(real_exams):
    left_out = 0
    for exam, other in pairwise(real_exams):
        hbv = moved(other.hbv, by=Geometry.of(exam.hbv).centre - Geometry.of(other.hbv).centre)
        left_out += read_exam(t2w=exam.t2w, adc=exam.adc, hbv=hbv).hbv is None
    assert left_out >= 6


@pytest.mark.parametrize("background", [lambda adc: adc, lambda adc: adc + 50])
def test_a_swap_is_told_from_the_right_order_on_one_grid(real_exam, background):
    t2w, adc = twelve_bit(real_exam.t2w), sitk.Resample(background(real_exam.adc), real_exam.t2w)
    assert read_exam(t2w=t2w, adc=adc).doubts == ()
    with pytest.raises(InputError, match="swap them"):
        read_exam(t2w=adc, adc=t2w)


@pytest.mark.parametrize("shift", [(0, 0, 90), (500, 0, 0)])
def test_an_adc_that_lies_elsewhere_is_refused(real_exam, shift):
    with pytest.raises(InputError, match="misses the middle"):
        read_exam(t2w=real_exam.t2w, adc=moved(real_exam.adc, by=Geometry.of(real_exam.t2w).axes @ shift))


def test_a_zoomed_adc_is_accepted_on_a_gland_far_from_the_t2s_centre(real_exam):
    t2w = sitk.MirrorPad(real_exam.t2w, (0, 0, 0), (0, 180, 16))
    assert read_exam(t2w=t2w, adc=real_exam.adc[22:62, 44:84, :]).doubts == ()


def test_the_extremes_of_picai_geometry_are_accepted(shared, real_exam):
    """One real exam, on the T2 grids with the least and most tilt, spacing and extent."""
    masks = sorted((shared / "data/picai_labels/anatomical_delineations/whole_gland/AI/Bosma22b").glob("*.nii.gz"))
    grids = list(map(read_geometry, masks))
    assert len(grids) == 1500
    extremes = (
        lambda grid: grid.direction[8],
        lambda grid: abs(grid.direction[2]),
        lambda grid: grid.spacing[0],
        lambda grid: grid.spacing[2],
        lambda grid: grid.size[0] * grid.spacing[0],
        lambda grid: grid.size[2] * grid.spacing[2],
    )
    source = Geometry.of(real_exam.t2w)
    for grid in {pick(grids, key=key) for key in extremes for pick in (min, max)}:
        place = {"rotation": grid.axes @ source.axes.T, "about": source.centre, "by": grid.centre - source.centre}
        placed = each_scan(real_exam, lambda image, place=place: moved(image, **place))
        reference = to_image(np.zeros(grid.shape, np.uint8), grid)
        t2w = sitk.Resample(placed.t2w, reference, interpolator=sitk.sitkNearestNeighbor)
        assert read_exam(t2w=t2w, adc=placed.adc, hbv=placed.hbv).doubts == ()


@pytest.mark.parametrize(("unit", "factor"), [(1, 1), (1e-3, 1e3), (1e-6, 1e6)])
def test_the_adc_unit_is_found_and_recorded(exam, unit, factor):
    read = read_exam(t2w=exam.t2w, adc=mapped(exam.adc, lambda values: values * unit))
    assert read.adc_factor == factor
    assert any(f"multiplied by {factor:,.0f}" in note for note in read.notes) == (factor != 1)


@pytest.mark.parametrize("axis", "xy")
@pytest.mark.parametrize("degrees", [-45, 45])
def test_a_tilt_of_45_degrees_is_axial(exam, axis, degrees):
    assert read_exam(**scans_of(turned(exam, axis, degrees))).doubts == ()


def sheared(image):
    image = sitk.Image(image)
    image.SetDirection((Geometry.of(image).axes @ [[1, 0, 0.2], [0, 1, 0], [0, 0, 0.98]]).ravel())
    return image


DOUBTFUL = {
    "t2w is a sagittal scan": lambda exam: scans_of(turned(exam, "y", 90)),
    "t2w is a coronal scan": lambda exam: scans_of(turned(exam, "x", 60)),
    "t2w is blank": lambda exam: {"t2w": exam.t2w * 0},
    "adc is blank": lambda exam: {"adc": mapped(exam.adc, lambda values: values * np.nan)},
    "hbv is blank": lambda exam: {"hbv": exam.hbv * 0},
    "t2w has only a few different values": lambda exam: {"t2w": exam.t2w > voxels(exam.t2w).mean()},
    "hbv has only a few different values": lambda exam: {"hbv": exam.adc > 1200},
    "t2w has many negative values": lambda exam: {"t2w": sitk.Normalize(exam.t2w)},
    "hbv has many negative values": lambda exam: {"hbv": sitk.Normalize(exam.hbv)},
    "t2w has too few slices": lambda exam: {"adc": phantom().exam.adc},
    "t2w is sheared": lambda exam: {"t2w": sheared(exam.t2w)},
    "adc is sheared": lambda exam: {"adc": sheared(exam.adc)},
    "adc misses the middle": lambda exam: {"adc": moved(exam.adc, by=(150, 0, 0))},
    "adc reads high even in fat": lambda exam: {"adc": mapped(exam.adc, lambda values: values + 1024)},
    "hbv misses part of": lambda exam: {"hbv": moved(exam.hbv, by=(0, 0, 20))},
    "adc hold the same scan": lambda exam: {"adc": exam.t2w},
    "hbv hold the same scan": lambda exam: {"hbv": exam.adc},
    "too coarse for a prostate T2": lambda exam: {"t2w": exam.hbv, "hbv": None},
    "adc has values near": lambda exam: {"adc": mapped(exam.adc, lambda values: values / values.max())},
    "or normalised scan": lambda exam: {
        "adc": mapped(exam.adc, lambda values: (values - values.mean()) / values.std())
    },
}


@pytest.mark.parametrize("cause", [cause for cause in DOUBTFUL if cause.startswith("hbv")])
def test_an_implausible_high_b_scan_is_left_out_with_a_note(exam, cause):
    read = read_exam(**scans_of(exam) | DOUBTFUL[cause](exam))
    assert (read.hbv, read.doubts) == (None, ())
    assert cause in read.notes[0]


@pytest.mark.parametrize("cause", [cause for cause in DOUBTFUL if not cause.startswith("hbv")])
def test_an_implausible_scan_is_refused_or_when_allowed_doubted(exam, cause):
    scans = scans_of(exam) | DOUBTFUL[cause](exam)
    with pytest.raises(InputError, match=cause) as refusal:
        read_exam(**scans)
    lenient = read_exam(**scans, allow_doubts=True)
    assert str(refusal.value).startswith(lenient.doubts[0])


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_a_t2_of_absurd_extent_is_refused_even_when_lenient(exam, scale):
    t2w = sitk.Image(exam.t2w)
    t2w.SetSpacing(np.multiply(t2w.GetSpacing(), scale))
    with pytest.raises(InputError, match="voxel size in millimetres"):
        read_exam(t2w=t2w, adc=exam.adc, allow_doubts=True)
