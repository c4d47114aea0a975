"""Other anatomies and other scanners, drawn for a whole batch at once on its device."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from cspca.imaging.working import Tissue
from cspca_training.sampling.samples import CEILINGS, PAPER_SHAPE, Samples, chance, uniform

WIDTH = PAPER_SHAPE[-1]


def vary_anatomy(samples: Samples) -> Samples:
    """Crop to 96 mm, mirrored, turned, stretched and warped. One crop in four wanders off the gland."""
    scans = samples.scans
    batch, field = len(scans), scans.shape[-1]
    angle = uniform(-0.25, 0.25, (batch,), scans)
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(batch, 2, 2)
    stretch = (uniform(-0.25, 0.25, (batch, 1, 1), scans) + uniform(-0.1, 0.1, (batch, 1, 2), scans)).exp()
    stretch[:, :, 0] *= 1 - 2 * chance(0.5, (batch, 1), scans)
    shift = uniform(-1, 1, (batch, 1, 1, 2), scans) * (14 + 44 * chance(0.25, (batch, 1, 1, 1), scans))
    warp = 2.5 * _smooth_field((batch, 2), 5, scans).movedim(1, -1)
    turned = (_pixel_positions(scans)[..., None, :] * (rotation * stretch)[:, None, None]).sum(dim=-1)
    positions = turned + shift + warp
    return replace(
        samples,
        scans=_sampled(scans, positions),
        flags=functional.grid_sample(
            samples.flags.float(), positions * 2 / field, "nearest", align_corners=False
        ).byte(),
    )


def crop_centre(samples: Samples) -> Samples:
    margin = (samples.scans.shape[-1] - WIDTH) // 2
    middle = slice(margin, margin + WIDTH)
    return replace(samples, scans=samples.scans[..., middle, middle], flags=samples.flags[..., middle, middle])


def vary_scanner(samples: Samples) -> Samples:
    """Misalign the diffusion scans; vary contrast, bias field, ADC calibration, sharpness and noise; drop high-b."""
    scans = samples.scans
    batch = len(scans)
    each = (batch, 1, 1, 1, 1)
    offset = torch.randn((batch, 1, 1, 2), device=scans.device) * 1.2
    misalignment = offset + 0.8 * _smooth_field((batch, 2), 4, scans).movedim(1, -1)
    diffusion = _sampled(scans[:, 1:], _pixel_positions(scans) + misalignment, padding="border")
    t2w, adc, hbv = scans[:, :1], diffusion[:, :1], diffusion[:, 1:]
    t2w = _varied_contrast(t2w, gamma=0.4, gain=0.3)
    hbv = _varied_contrast(hbv, gamma=0.5, gain=0.35)
    adc = adc * uniform(-0.14, 0.14, each, scans).exp() + uniform(-0.05, 0.05, each, scans) * (adc > 0)
    adc, hbv = _varied_masking(adc, hbv, in_view=t2w > 0)
    # Where the diffusion scans end, the gland must still be found, so that the gap in them can be flagged.
    covered = _half_planes(scans) | chance(0.85, each, scans) | ~samples.absent[:, Tissue.LESION].view(each)
    adc, hbv = adc * covered, hbv * covered * chance(0.7, each, scans)
    t2w, adc, hbv = (
        _degraded(t2w, blurs=1, noise=0.12, grain=1),
        _degraded(adc, blurs=2, noise=0.14, grain=2),
        _degraded(hbv, blurs=2, noise=0.2, grain=2),
    )
    capped = [scan.clamp(0, ceiling) for scan, ceiling in zip((t2w, adc, hbv), CEILINGS, strict=True)]
    return replace(samples, scans=torch.cat(capped, dim=1))


def _varied_contrast(scan: Tensor, *, gamma: float, gain: float) -> Tensor:
    """A power, a gain and a smooth bias field, each given as the largest logarithm."""
    each = (len(scan), 1, 1, 1, 1)
    bias = _smooth_field((len(scan), 1), 3, scan)[:, :, None] * uniform(0, 0.3, each, scan)
    power = uniform(-gamma, gamma, each, scan).exp()
    return scan.clamp(min=0) ** power * (bias + uniform(-gain, gain, each, scan)).exp()


def _varied_masking(adc: Tensor, hbv: Tensor, *, in_view: Tensor) -> tuple[Tensor, Tensor]:
    """Where there is little signal, as in fat and bone, some vendors blank the diffusion scans and some leave noise."""
    each = (len(adc), 1, 1, 1, 1)
    faint = adc <= uniform(0, 0.4, each, adc) * chance(0.5, each, adc)
    unmasked = chance(0.4, each, adc) & in_view
    level = uniform(0.1, 1.2, each, adc) * (0.3 * _smooth_field((len(adc), 1), 8, adc)[:, :, None]).exp()
    noise = (level + uniform(0.05, 0.6, each, adc) * _speckle(adc, grain=2)).abs()
    floor = uniform(0, 0.6, each, hbv) * (1 + 0.4 * _speckle(hbv, grain=2)) * unmasked
    filled = functional.max_pool2d(faint[:, 0].float(), 3, 1, 1)[:, None] * unmasked
    return torch.maximum(adc * ~faint, noise * filled), torch.hypot(hbv, floor)


def _half_planes(like: Tensor) -> Tensor:
    """(batch, 1, 1, 96, 96): one side of a random line through each sample."""
    normals = functional.normalize(torch.randn((len(like), 1, 1, 1, 1, 2), device=like.device), dim=-1)
    return (_pixel_positions(like) * normals).sum(dim=-1) > uniform(-20, 50, (len(like), 1, 1, 1, 1), like)


def _speckle(scan: Tensor, *, grain: int) -> Tensor:
    """Noise in the shape of (batch, 1, z, y, x), with grains of so many pixels."""
    batch, _, depth, height, width = scan.shape
    noise = torch.randn((batch, depth, height // grain, width // grain), device=scan.device)
    return (functional.interpolate(noise, (height, width), mode="bilinear") if grain > 1 else noise)[:, None]


def _degraded(scan: Tensor, *, blurs: int, noise: float, grain: int) -> Tensor:
    """Softened by up to `blurs` box filters or sharpened a little, with noise of `grain` mm up to `noise`."""
    each = (len(scan), 1, 1, 1)
    planes = blurred = scan[:, 0]
    for _ in range(blurs):
        blurred = functional.avg_pool2d(blurred, 3, 1, 1, count_include_pad=False)
    planes = planes.lerp(blurred, uniform(-0.6, 1, each, scan) * chance(0.5, each, scan))
    level = uniform(0, noise, each, scan) * chance(0.6, each, scan)
    return ((planes + level * _speckle(scan, grain=grain)[:, 0]).abs() * (scan[:, 0] > 0))[:, None]


def _smooth_field(shape: tuple[int, int], knots: int, like: Tensor) -> Tensor:
    """Fields (*shape, 96, 96) that vary smoothly, with a spread of about 1."""
    coarse = torch.randn((*shape, knots, knots), device=like.device)
    return functional.interpolate(coarse, (WIDTH, WIDTH), mode="bicubic", align_corners=True)


def _pixel_positions(like: Tensor) -> Tensor:
    """(96, 96, 2): each pixel's x and y, in millimetres from the middle of the crop."""
    steps = torch.arange(WIDTH, device=like.device) - (WIDTH - 1) / 2
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1)


def _sampled(scans: Tensor, positions: Tensor, *, padding: str = "zeros") -> Tensor:
    """Every slice of (batch, scans, z, y, x) at the same (batch, y, x, 2) positions."""
    grid = positions * 2 / scans.shape[-1]
    planes = functional.grid_sample(scans.flatten(1, 2), grid, padding_mode=padding, align_corners=False)
    return planes.unflatten(1, scans.shape[1:3])
