"""Slices for training, each a lesion-free slice with a real finding grafted into it.

They are the only real T2 of whole findings, significant or not. A finding comes with no high-b scan and no mask,
so both are derived from its T2 and ADC.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from cspca.imaging.components import largest_component
from cspca.imaging.geometry import Box, Floats, Mask, Region
from cspca.imaging.scans import Scan
from cspca.model.view import Framing, View
from cspca.pipeline.measurements import measurable
from cspca.pipeline.normalisation import normalised
from cspca_training.sampling.insertion import PAINTED_ADC_UNIT
from cspca_training.simulation.findings import SIGNAL_POWER
from cspca_training.simulation.painting import MOST_RESTRICTION
from cspca_training.starter.finding_grafts import graft_finding, sites
from cspca_training.starter.hosts import GraftedSlice, Host, mixed
from cspca_training.starter.published import FindingPatch

B_VALUE = 1.4
"""Of PROSTATEx's high-b scans, in 10³ s/mm²."""
DIFFUSION_BLUR_MM = 1.2
LESION_SHARE = 0.45
"""A lesion is seldom round, so it is taken to fill this share of its finding's round outline."""


def finding_slices(patch: FindingPatch, host_groups: Sequence[Sequence[Host]]) -> list[GraftedSlice]:
    """The finding in one host of each group. The same finding always goes to the same places."""
    random = np.random.default_rng([zlib.crc32(patch.key.encode()), len(host_groups)])
    slices = []
    for group in host_groups:
        hosts = (group[place] for place in random.permutation(len(group)))
        host = next(host for host in hosts if sites(host, patch.zone).any())
        slices.append(finding_slice(patch, host, random))
    return slices


def finding_slice(patch: FindingPatch, host: Host, random: np.random.Generator) -> GraftedSlice:
    """The scans are divided by their host's bright levels, so that slices of several hosts can make one case."""
    graft = graft_finding(patch, host, random)
    z = round(graft.outline.centroid[0])
    channels = graft.exam.channels.copy()
    t2w, adc, _ = channels[:, z].astype(np.float32)
    channels[Scan.HBV.channel] = host.exam.channels[Scan.HBV.channel]
    channels[Scan.HBV.channel, z] = mixed(channels[Scan.HBV.channel, z], _high_b(t2w, adc, host), graft.weight)

    box, view = Box((z, 0, 0), (1, *adc.shape)), View(framing=Framing.GLAND)
    scans = normalised(replace(host.exam, channels=channels), view, box, centre=Region.of(host.gland).centroid)
    return GraftedSlice(
        host=host,
        z=z,
        scans=scans[:, 0] * view.normalisation.adc_unit,
        lesion=_darkest_part(graft.weight == 1, adc) & patch.significant,
        gland=host.gland[z],
        peripheral_zone=host.peripheral_zone[z],
    )


def _high_b(t2w: Floats, adc: Floats, host: Host) -> Floats:
    """S = S₀ · exp(-b · ADC), on the scale of the host's gland, where S₀ follows the T2.

    Beside blanked pixels a low ADC is a lack of signal, so there the nearest tissue's S fades as its ADC does.
    """
    usual_t2w, usual_adc, usual_hbv = np.median(host.exam.channels[:, host.gland].astype(np.float32), axis=1)
    nearest = ndimage.distance_transform_edt(~measurable(adc, pixel_mm=1), return_distances=False, return_indices=True)
    tissue_adc = adc[*nearest]
    signal = (ndimage.gaussian_filter(t2w, DIFFUSION_BLUR_MM) / usual_t2w) ** SIGNAL_POWER
    restriction = np.minimum((usual_adc - tissue_adc) / PAINTED_ADC_UNIT, MOST_RESTRICTION)
    return np.asarray(usual_hbv * signal * np.exp(B_VALUE * restriction) * np.minimum(adc / tissue_adc, 1))


def _darkest_part(outline: Mask, adc: Floats) -> Mask:
    """The largest patch of low ADC in an outline, away from what the scanner blanked."""
    tissue = outline & measurable(adc, pixel_mm=1)
    if not tissue.any():
        return outline
    smooth = ndimage.gaussian_filter(adc, DIFFUSION_BLUR_MM)
    dark = tissue & (smooth <= np.quantile(smooth[tissue], LESION_SHARE))
    return largest_component(Region.of(dark[None])).within(Box((0, 0, 0), (1, *dark.shape)))[0]
