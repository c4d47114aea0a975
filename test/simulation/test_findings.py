"""The lesion model that training and the simulated cohort share."""

import math
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from cspca_training.simulation.findings import RADIUS_RANGE, depth, draw_findings
from cspca_training.simulation.painting import paint
from cspca_training.simulation.priors import PRIORS

LEVELS = torch.tensor([220.0, 1.35, 15.0])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def draw(count, *, peripheral=False, significant=True):
    return draw_findings(torch.full((count,), peripheral), torch.full((count,), significant))


def offsets(count, *, slices=1, reach=24, step=1.0):
    plane = torch.arange(-reach, reach + step / 2, step)
    lines = (3.0 * (torch.arange(slices) - slices // 2), plane, plane)
    return torch.stack(torch.meshgrid(*lines, indexing="ij"), dim=-1).expand(count, -1, -1, -1, -1)


def insert(findings, *, noise=0.0, levels=LEVELS):
    """Uniform tissue before and after a disc of radius 12 mm is painted into it."""
    count = len(findings.adc)
    disc = 12 - offsets(count).norm(dim=-1)
    scans = levels.view(3, 1, 1, 1) * (1 + noise * torch.randn(count, 3, *disc.shape[1:]))
    return scans, paint(scans, disc, findings, levels.expand(count, 3))


def cores(scans):
    return scans[:, :, 0, 19:30, 19:30].mean(dim=(2, 3))


def log_radii(findings):
    return findings.radii.log().mean(dim=1)


def test_sizes_and_proportions_follow_the_real_masks():
    findings, shape = draw(8000), PRIORS.transition.shape
    sizes = log_radii(findings)
    assert sizes.median() == pytest.approx(shape.log_radius.mean, abs=0.03)
    assert (sizes.quantile(0.84) - sizes.quantile(0.16)) / 2 == pytest.approx(shape.log_radius.sd, abs=0.03)
    assert sizes.exp().min() > RADIUS_RANGE[0] - 0.01 and sizes.exp().max() < RADIUS_RANGE[1] + 0.01
    elongation = (findings.radii[:, 2] / findings.radii[:, 1]).log()
    assert elongation.mean() == pytest.approx(shape.log_elongation.mean, abs=0.02)


def test_small_peripheral_lesions_are_commoner_than_in_life():
    smaller = log_radii(draw(8000, peripheral=True)) < PRIORS.peripheral.shape.log_radius.mean
    assert 0.58 < smaller.float().mean() < 0.68


@pytest.mark.parametrize("peripheral", [True, False])
def test_contrast_follows_the_real_patches(peripheral):
    prior = (PRIORS.peripheral if peripheral else PRIORS.transition).significant
    t2, adc, _ = cores(insert(draw(300, peripheral=peripheral))[1]).median(dim=0).values
    assert adc == pytest.approx(math.exp(prior.log_adc.mean), rel=0.06)
    assert t2 / LEVELS[0] == pytest.approx(math.exp(prior.log_t2.mean), rel=0.12)


def test_shape_and_margin_do_not_tell_lesions_from_look_alikes():
    drawn = []
    for significant in (True, False):
        torch.manual_seed(1)
        drawn.append(draw(50, significant=significant))
    assert torch.equal(depth(drawn[0], offsets(50)), depth(drawn[1], offsets(50)))
    assert torch.equal(drawn[0].margin, drawn[1].margin) and torch.equal(drawn[0].mottle, drawn[1].mottle)


def test_masks_have_the_volume_of_their_radii():
    findings = draw(60, peripheral=True)
    inside = depth(findings, offsets(60, slices=17, step=1.5)) > 0
    ratios = inside.sum(dim=(1, 2, 3)) * 3 * 1.5**2 / (4 / 3 * math.pi * findings.radii.prod(dim=1))
    assert inside[:, 8, 16, 16].all()
    assert ratios.median() == pytest.approx(1, abs=0.12)


def test_depth_is_the_distance_into_a_plain_sphere():
    findings = draw(1)
    plain = {name: 0 * getattr(findings, name) for name in ("lean", "bend", "waves")}
    sphere = replace(findings, radii=torch.full((1, 3), 7.0), **plain)
    points = offsets(1, slices=3)
    assert torch.allclose(depth(sphere, points), 7 - points.norm(dim=-1), atol=0.01)


def test_restricted_diffusion_is_bright_on_high_b():
    _, adc, high_b = (cores(insert(draw(300))[1]) / LEVELS).T
    assert (high_b > 1).float().mean() > 0.98
    assert torch.corrcoef(torch.stack([adc, high_b.log()]))[0, 1] < -0.5


def test_look_alikes_span_mimics_scars_and_invisible():
    t2, adc, high_b = (cores(insert(draw(400, significant=False))[1]) / LEVELS).T
    mimics, scars = (adc < 0.7) & (high_b > 1.3), (t2 < 0.8) & (high_b < 1)
    invisible = (torch.stack([t2, adc, high_b]) - 1).abs().amax(dim=0) < 0.1
    assert min(kind.float().mean() for kind in (mimics, scars, invisible)) > 0.12


def test_the_scans_noise_is_kept_inside_and_nothing_changes_far_away():
    before, after = insert(draw(50), noise=0.05)
    fine = [scans[:, 0, 0, 19:30, 19:30].diff(n=2).flatten() for scans in (before, after)]
    assert torch.corrcoef(torch.stack(fine))[0, 1] > 0.9
    assert fine[1].std() / fine[0].std() == pytest.approx(1, abs=0.2)
    assert torch.allclose(before[..., :2, :], after[..., :2, :], rtol=1e-3)


def test_an_absent_high_b_scan_stays_absent():
    _, after = insert(draw(20), levels=LEVELS * torch.tensor([1, 1, 0]))
    assert not after[:, 2].any() and after.isfinite().all()


def test_the_units_of_t2_and_high_b_do_not_matter():
    findings, scale, painted = draw(20), torch.tensor([0.004, 1, 50]), []
    for levels in (LEVELS, LEVELS * scale):
        torch.manual_seed(1)
        painted.append(insert(findings, noise=0.05, levels=levels)[1])
    assert torch.allclose(painted[0] * scale.view(3, 1, 1, 1), painted[1], rtol=1e-4)


def test_nothing_depends_on_a_tensors_value_or_imports_an_imaging_library():
    """The meta device holds no values, so what runs there has static shapes and never waits for the GPU."""
    script = """
import sys, torch
from cspca_training.simulation.findings import depth, draw_findings
from cspca_training.simulation.painting import paint
with torch.device("meta"):
    kinds, offsets = torch.ones(4, dtype=bool), torch.ones(4, 3, 9, 8, 3)
    scans, levels = torch.ones(4, 3, 3, 9, 8), torch.ones(4, 3)
findings = draw_findings(kinds, kinds)
print(*paint(scans, depth(findings, offsets), findings, levels).shape, *{"SimpleITK", "scipy"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["4", "3", "3", "9", "8"]


def test_the_committed_priors_are_what_the_real_data_give(shared):
    from cspca_training.simulation.fitting_priors import fit_priors

    assert fit_priors(shared / "data") == PRIORS
