"""Scanner styles: the ways in which real protocols differ. They imitate no one product."""

from dataclasses import dataclass
from enum import StrEnum


class Scanner(StrEnum):
    STANDARD = "3t"
    HIGH_B = "3t-b2000"
    LOW_FIELD = "1.5t"
    ENDORECTAL = "endorectal"


@dataclass(frozen=True, kw_only=True)
class Style:
    """A protocol's typical values, which each exam varies a little. Signal is relative to the gland's.

    Attributes:
        t2_gain: The gland's stored T2 value.
        t2_contrast: The power to which T2 signal is raised; a longer echo time gives more.
        t2_blur: From 0 for none to 1 for a box of 3 mm.
        shading: The spread of the log of the receive field.
        coil_peak: How much more signal there is at the rectum than far from it.
        adc_scale: ADC over that of the standard protocol; fitting it to higher b-values lowers it.
        adc_masked: Whether the scanner zeroes the ADC where there is little signal, or leaves noise there.
        b_value: Of the high-b scan, in 10³ s/mm².
        misalignment_mm: The spread of the shift and distortion of the diffusion scans, along the phase direction.
    """

    t2_gain: float
    t2_contrast: float
    t2_noise: float
    t2_blur: float
    shading: float
    coil_peak: float = 0.0
    diffusion_pixel_mm: float
    diffusion_noise: float
    adc_scale: float
    adc_masked: bool
    b_value: float
    high_b_gain: float
    misalignment_mm: float


STYLES = {
    Scanner.STANDARD: Style(
        t2_gain=220,
        t2_contrast=1.0,
        t2_noise=0.07,
        t2_blur=0.2,
        shading=0.1,
        diffusion_pixel_mm=2.0,
        diffusion_noise=0.08,
        adc_scale=1.0,
        adc_masked=True,
        b_value=1.4,
        high_b_gain=15,
        misalignment_mm=0.8,
    ),
    Scanner.HIGH_B: Style(
        t2_gain=600,
        t2_contrast=1.2,
        t2_noise=0.09,
        t2_blur=0.1,
        shading=0.18,
        diffusion_pixel_mm=1.4,
        diffusion_noise=0.13,
        adc_scale=0.87,
        adc_masked=False,
        b_value=2.0,
        high_b_gain=120,
        misalignment_mm=1.4,
    ),
    Scanner.LOW_FIELD: Style(
        t2_gain=350,
        t2_contrast=0.8,
        t2_noise=0.12,
        t2_blur=0.7,
        shading=0.12,
        diffusion_pixel_mm=2.6,
        diffusion_noise=0.12,
        adc_scale=1.1,
        adc_masked=False,
        b_value=1.0,
        high_b_gain=60,
        misalignment_mm=1.0,
    ),
    Scanner.ENDORECTAL: Style(
        t2_gain=900,
        t2_contrast=1.05,
        t2_noise=0.05,
        t2_blur=0.1,
        shading=0.1,
        coil_peak=4.0,
        diffusion_pixel_mm=1.6,
        diffusion_noise=0.07,
        adc_scale=0.95,
        adc_masked=True,
        b_value=1.5,
        high_b_gain=200,
        misalignment_mm=1.8,
    ),
}
