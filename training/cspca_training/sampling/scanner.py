"""Augmentation that makes other scanners. It is drawn for a whole batch at once, and leaves the marks alone.

Each scan here is (batch, z, y, x), in the units of the view's normalisation. Zero means out of view.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from cspca.imaging.working import Tissue
from cspca_training.recipe import Recipe
from cspca_training.recipes.sections import Augmentation
from cspca_training.sampling.planes import pixel_positions, resampled, smooth_fields
from cspca_training.sampling.samples import Samples, chance, uniform
from cspca_training.simulation.fields import box_blurred

DISTORTION_KNOTS, BIAS_KNOTS, FILL_KNOTS = 4, 3, 8
DIFFUSION_PIXEL_MM = 2.0
"""The grain of the noise in diffusion scans."""
LOW_ADC = 0.4
"""The highest ADC that a vendor might take for a lack of signal."""
FILL_LEVELS, FILL_UNEVENNESS, FILL_NOISE = (0.1, 1.2), 0.3, (0.05, 0.6)
"""The ADC that is computed from noise: the range of its level, the spread of its logarithm, the range of its noise."""
HIGH_B_FLOOR, HIGH_B_FLOOR_NOISE = 0.6, 0.4
COVERAGE_EDGE_MM = (-20.0, 50.0)
"""How far past the middle of the patch the missing part of the diffusion scans may reach."""
MOST_SHARPENING = 0.6


def vary_scanner(samples: Samples, recipe: Recipe) -> Samples:
    """Vary alignment, contrast, the ADC's calibration and masking, coverage, sharpness and noise."""
    settings, view = recipe.augmentation, recipe.view
    pixel_mm, t2w = view.spacing[0], samples.scans[:, 0]
    diffusion = misalign(samples.scans[:, 1:], settings, pixel_mm)
    adc = diffusion[:, 0]
    high_b = diffusion[:, 1] if view.scans == 3 else torch.zeros_like(adc)
    grain = max(1, round(DIFFUSION_PIXEL_MM / pixel_mm))

    t2w = vary_contrast(t2w, gamma=settings.t2w_gamma, gain=settings.t2w_gain, bias_field=settings.bias_field)
    high_b = vary_contrast(
        high_b, gamma=settings.high_b_gamma, gain=settings.high_b_gain, bias_field=settings.bias_field
    )
    adc = miscalibrate(adc, settings)
    adc, high_b = vary_masking(adc, high_b, settings, in_view=t2w > 0, grain=grain)

    # Where the diffusion scans end, the gland must still be found, so that the gap in them can be flagged.
    is_partial = _sometimes(settings.partial_diffusion, adc) & samples.absent[:, Tissue.LESION].view(-1, 1, 1, 1)
    covered = _half_planes(adc, pixel_mm) | ~is_partial
    adc = adc * covered
    high_b = high_b * (covered & ~_sometimes(settings.drop_high_b, high_b))

    scans = []
    for channel, scan in enumerate((t2w, adc, high_b)[: view.scans]):
        scan_grain = grain if channel else 1
        varied = vary_sharpness(scan, settings.blur, passes=2 if channel else 1, reach=(scan_grain + 1) // 2)
        varied = add_noise(varied, settings.noise, level=settings.noise_levels[channel], grain=scan_grain)
        scans.append((varied * (scan > 0)).clamp(max=view.normalisation.ceilings[channel]))
    return replace(samples, scans=torch.stack(scans, dim=1))


def misalign(diffusion: Tensor, settings: Augmentation, pixel_mm: float) -> Tensor:
    """Shift and distort (batch, scans, z, y, x) together, as motion and echo-planar imaging do."""
    width = diffusion.shape[-1]
    shift = settings.misalignment_mm * torch.randn((len(diffusion), 1, 1, 2), device=diffusion.device)
    distortion = settings.distortion_mm * smooth_fields(2, width, diffusion, knots=DISTORTION_KNOTS).movedim(1, -1)
    positions = pixel_positions(width, pixel_mm, diffusion) + shift + distortion
    return resampled(diffusion, positions, pixel_mm, padding="border")


def vary_contrast(scan: Tensor, *, gamma: float, gain: float, bias_field: float) -> Tensor:
    """scan ^ exp(±gamma) · exp(±gain + a smooth field)."""
    bias = smooth_fields(1, scan.shape[-1], scan, knots=BIAS_KNOTS) * _between(0, bias_field, scan)
    power = _between(-gamma, gamma, scan).exp()
    return scan.clamp(min=0) ** power * (bias + _between(-gain, gain, scan)).exp()


def miscalibrate(adc: Tensor, settings: Augmentation) -> Tensor:
    """adc · exp(±gain) ± offset, as other b-values give."""
    gain = _between(-settings.adc_gain, settings.adc_gain, adc).exp()
    return adc * gain + _between(-settings.adc_offset, settings.adc_offset, adc) * (adc > 0)


def vary_masking(
    adc: Tensor, high_b: Tensor, settings: Augmentation, *, in_view: Tensor, grain: int
) -> tuple[Tensor, Tensor]:
    """Blank the ADC where there is little signal, as in fat and bone, or leave noise there in both scans."""
    blank = adc <= _between(0, LOW_ADC, adc) * _sometimes(settings.blank_low_adc, adc)
    unmasked = _sometimes(settings.fill_low_adc, adc) & in_view
    unevenness = (FILL_UNEVENNESS * smooth_fields(1, adc.shape[-1], adc, knots=FILL_KNOTS)).exp()
    fill = (_between(*FILL_LEVELS, adc) * unevenness + _between(*FILL_NOISE, adc) * _speckle(adc, grain)).abs()
    filled = (box_blurred(blank.float(), (grain + 1) // 2) > 0) & unmasked
    floor = _between(0, HIGH_B_FLOOR, high_b) * (1 + HIGH_B_FLOOR_NOISE * _speckle(high_b, grain)) * unmasked
    return torch.maximum(adc * ~blank, fill * filled), torch.hypot(high_b, floor)


def vary_sharpness(scan: Tensor, probability: float, *, passes: int, reach: int) -> Tensor:
    """Move towards a blurred copy, or away from it."""
    blurred = scan
    for _ in range(passes):
        blurred = box_blurred(blurred, reach)
    return scan.lerp(blurred, _between(-MOST_SHARPENING, 1, scan) * _sometimes(probability, scan))


def add_noise(scan: Tensor, probability: float, *, level: float, grain: int) -> Tensor:
    """|scan + noise|, with a spread of up to `level` and grains of so many pixels."""
    return torch.addcmul(scan, _between(0, level, scan) * _sometimes(probability, scan), _speckle(scan, grain)).abs()


def _half_planes(scan: Tensor, pixel_mm: float) -> Tensor:
    """(batch, 1, y, x): one side of a random line through each sample."""
    normals = functional.normalize(torch.randn((len(scan), 2), device=scan.device), dim=-1)
    heights = (pixel_positions(scan.shape[-1], pixel_mm, scan) @ normals.T).movedim(-1, 0)
    return heights[:, None] > _between(*COVERAGE_EDGE_MM, scan)


def _speckle(scan: Tensor, grain: int) -> Tensor:
    """Noise in the shape of a scan, with grains of so many pixels."""
    batch, depth, height, width = scan.shape
    noise = torch.randn((batch, depth, height // grain, width // grain), device=scan.device)
    return functional.interpolate(noise, (height, width), mode="bilinear") if grain > 1 else noise


def _between(low: float, high: float, scan: Tensor) -> Tensor:
    """One uniform draw for each sample."""
    return uniform(low, high, (len(scan), 1, 1, 1), scan)


def _sometimes(probability: float, scan: Tensor) -> Tensor:
    """One toss for each sample."""
    return chance(probability, (len(scan), 1, 1, 1), scan)
