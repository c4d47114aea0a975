from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage

from cspca.imaging.geometry import Geometry
from cspca.imaging.working import SPACING, WorkingExam
from cspca_training.starter.finding_grafts import GLAND_T2, graft_finding
from cspca_training.starter.finding_slices import finding_slice, finding_slices
from cspca_training.starter.hosts import Host
from cspca_training.starter.patients import EXAM_FOLDS, patient_folds
from cspca_training.starter.published import FindingPatch, WidePatch, read_finding_patches, read_rows, read_wide_patches
from cspca_training.starter.slice_grafts import QUANTILES, graft_slice
from cspca_training.starter.start import mean_weight


def disc(width, radius, centre=(0, 0)):
    y, x = np.indices((width, width)) - (width - 1) / 2
    return np.hypot(y - centre[0], x - centre[1]) <= radius


@pytest.fixture(scope="module")
def host():
    gland = np.stack([disc(96, radius) for radius in (0, 10, 21, 22, 21, 0)])
    zone = gland & ~disc(96, 20, (-8, 0))
    channels = np.stack([100 + 340 * gland, 600 + 800 * gland, 20 + 30 * gland]).astype(np.float16)
    grid = Geometry(gland.shape[::-1], SPACING, (0.0, 0.0, 0.0), tuple(np.eye(3).ravel().tolist()))
    exam = WorkingExam(channels=channels, scales=(1, 1, 1), grid=grid, native=grid)
    return Host(case=type("Case", (), {"fold": 3}), exam=exam, gland=gland, peripheral_zone=zone)


@pytest.fixture(scope="module")
def wide_patch():
    gland, finding = disc(32, 12), disc(32, 3.5, (6, 0))
    return WidePatch(
        key="w",
        patient="p",
        adc=500.0 + 800 * gland - 600 * finding,
        hbv_quantile=0.2 + 0.6 * gland + 0.19 * finding,
        t2w_quantile=np.full((32, 32), 0.5),
        finding_mm=np.array([12.0, 0.0]),
        lesion=disc(64, 5, (10, 0)),
        gland=disc(64, 24),
        peripheral_zone=disc(64, 24) & ~disc(64, 22, (-8, 0)),
    )


def grafted(patch, host):
    return graft_slice(patch, [host], usual_t2w=QUANTILES, usual_hbv=QUANTILES)


def test_a_slices_scans_do_not_depend_on_its_label(wide_patch, host):
    benign = grafted(replace(wide_patch, lesion=np.zeros_like(wide_patch.lesion)), host)
    np.testing.assert_array_equal(benign.scans, grafted(wide_patch, host).scans)
    assert not benign.lesion.any()


def test_the_host_is_bent_to_the_patchs_gland_and_the_mask_lies_on_the_finding(wide_patch, host):
    graft = grafted(wide_patch, host)
    t2w, adc, _ = graft.scans
    assert (graft.gland.sum(), graft.lesion.sum()) == (wide_patch.gland.sum(), wide_patch.lesion.sum())
    assert ndimage.binary_fill_holes(t2w > 250).sum() == pytest.approx(graft.gland.sum(), rel=0.08)
    assert np.median(adc[graft.lesion]) == pytest.approx(700)


@pytest.mark.parametrize("zone", ["PZ", "TZ", "AS"])
def test_a_finding_goes_into_its_zone_whatever_its_class(host, zone):
    t2w, adc = np.full((28, 28), GLAND_T2 / 2), np.full((7, 7), 750.0)
    patches = [FindingPatch(key="k", patient="p", zone=zone, significant=one, t2w=t2w, adc=adc) for one in (0, 1)]
    benign, significant = (graft_finding(patch, host, np.random.default_rng(0)) for patch in patches)
    np.testing.assert_array_equal(benign.exam.channels, significant.exam.channels)
    assert benign.outline.box.shape == (3, 11, 11)
    z, y, x = benign.outline.centroid.round().astype(int)
    assert benign.exam.channels[:, z, y, x].tolist() == [220, 750, 0]
    assert (host.gland[z, y, x], host.peripheral_zone[z, y, x]) == (True, zone == "PZ")


def half_dark_finding(*, significant):
    """20 mm wide. The front of its outline is blanked, the right of it is dark, and the left is not."""
    adc = np.full((10, 10), 1300.0)
    adc[:, :5], adc[:3] = 700, 0
    return FindingPatch(key="k", patient="p", zone="TZ", significant=significant, t2w=np.full((40, 40), 110), adc=adc)


def test_a_significant_finding_is_labelled_where_its_adc_is_low_and_not_blanked(host):
    benign, significant = (
        finding_slice(half_dark_finding(significant=one), host, np.random.default_rng(0)) for one in (False, True)
    )
    np.testing.assert_array_equal(benign.scans, significant.scans)
    assert not benign.lesion.any()
    adc = significant.scans[1][significant.lesion]
    assert (adc.min(), np.median(adc)) == pytest.approx((700, 700))
    assert len(adc) >= 30


def test_a_findings_high_b_rises_where_its_adc_falls_and_fades_where_that_is_blanked(host):
    graft = finding_slice(half_dark_finding(significant=True), host, np.random.default_rng(0))
    _, adc, hbv = graft.scans
    usual = np.median(hbv[graft.gland])
    assert np.median(hbv[graft.lesion]) / usual == pytest.approx(0.5**0.4 * np.exp(1.4 * (1.4 - 0.7)), rel=0.05)
    assert hbv[adc == 0].max() == 0


def test_hosts_of_any_brightness_give_slices_on_one_scale(host):
    brighter = replace(host, exam=replace(host.exam, channels=host.exam.channels * np.reshape([4, 1, 4], (3, 1, 1, 1))))
    patch = half_dark_finding(significant=True)
    first, second = (finding_slices(patch, [[one]])[0] for one in (host, brighter))
    np.testing.assert_allclose(first.scans, second.scans, rtol=0.01)


def test_a_host_with_no_room_in_the_findings_zone_is_passed_over(host):
    all_peripheral = replace(host, peripheral_zone=host.gland)
    slices = finding_slices(half_dark_finding(significant=True), [[all_peripheral, host]] * 8)
    assert [one.host for one in slices] == [host] * 8


def test_the_mean_of_two_versions_keeps_an_output_that_only_the_later_one_has():
    assert mean_weight(torch.tensor([1.0, 2.0]), torch.tensor([3.0, 6.0, 5.0])).tolist() == [2, 4, 5]


def test_a_patient_has_one_fold_as_an_exam_a_slice_and_a_finding(shared):
    data = shared / "data"
    folds = patient_folds(data)
    assert {row["case"]: folds[row["prostatex_id"]] for row in read_rows(data / "exams.csv")} == EXAM_FOLDS
    assert {patch.patient for patch in read_wide_patches(data)} <= folds.keys()
    significant = [folds[patch.patient] for patch in read_finding_patches(data) if patch.significant]
    assert np.bincount(significant).min() >= 12


def test_a_wide_patchs_ranks_become_the_adc_of_its_exam(shared):
    data = shared / "data"
    patch, row = next(read_wide_patches(data)), read_rows(data / "wide_patches/index.csv")[0]
    origin, direction = (list(map(float, row[column].split())) for column in ("origin_lps", "direction"))
    scan = sitk.ReadImage(data / "exams/11373/11373_1001396_adc.mha")
    cut = sitk.Resample(scan, (32, 32, 1), sitk.Transform(), sitk.sitkNearestNeighbor, origin, (2, 2, 3), direction)
    in_gland = patch.gland[::2, ::2]
    assert np.median(np.abs(patch.adc - sitk.GetArrayFromImage(cut)[0])[in_gland]) < 100
