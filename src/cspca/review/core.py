"""The scribble that an accepted candidate becomes."""

import numpy as np
from scipy import ndimage

from cspca.imaging.components import components
from cspca.imaging.geometry import Region
from cspca.writers.report.extent import Extent

LARGEST_RADIUS_MM = 3.0
"""That of the paper's scribbles."""
RADIUS_SHARE = 0.5
"""Of the way from the deepest pixel to the border, which the reader has not vouched for."""
LEAST_AREA_SHARE = 0.5
"""Of the widest slice. The narrow ends of a candidate may lie beside the lesion."""


def core_of(candidate: Extent) -> Extent:
    """A disc about the deepest pixel on a candidate's wide slices. Its grid's z must run across slices.

    Only the discs that are joined to that of the widest slice are kept, since each piece would count as a lesion.
    """
    mask, pixel_mm = candidate.mask, candidate.grid.spacing[1::-1]
    areas = mask.sum(axis=(1, 2))
    pixels = np.moveaxis(np.indices(mask.shape[1:]), 0, -1)
    core = np.zeros_like(mask)
    for z in np.flatnonzero(areas >= LEAST_AREA_SHARE * areas.max()):
        depth = ndimage.distance_transform_edt(np.pad(mask[z], 1), sampling=pixel_mm)[1:-1, 1:-1]
        deepest = np.unravel_index(depth.argmax(), depth.shape)
        radius = min(RADIUS_SHARE * depth.max(), LARGEST_RADIUS_MM)
        core[z] = np.linalg.norm((pixels - deepest) * pixel_mm, axis=-1) <= radius
    (joined,) = (piece for piece in components(Region.of(core)) if piece.dense(core.shape)[areas.argmax()].any())
    return Extent.of(joined, candidate.grid)
