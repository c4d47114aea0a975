"""The edges in a scan, in a form that T2 and ADC share whatever their contrast, scale and shading.

These are the normalised gradient fields of Haber and Modersitzki (2006), taken within each slice.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

PIXEL_MM = 2.0
"""Edges are compared at about the resolution of a diffusion scan."""
SMOOTHING = (0.0, 0.8, 0.8)
DARK_FLOOR = 0.25
"""This share of a scan's bright level is added before the logarithm, so that noise in dark tissue makes no edges."""

Edges = NDArray[np.complex64]


def edge_field(voxels: NDArray[np.float32]) -> Edges:
    """g² / (|g|² + median |g|²) at each voxel of (z, y, x), for the gradient g = gx + i·gy of the logarithm.

    Squaring doubles the angle, so a step from dark to bright equals one from bright to dark.
    """
    logarithm = np.log(voxels + DARK_FLOOR * np.percentile(voxels[:, ::2, ::2], 90) + np.finfo(np.float32).tiny)
    across, down = (ndimage.gaussian_filter(logarithm, SMOOTHING, order=order) for order in ((0, 0, 1), (0, 1, 0)))
    strength = across**2 + down**2
    typical = np.median(strength[:, ::2, ::2]) + np.finfo(np.float32).eps
    return ((across + 1j * down) ** 2 / (strength + typical)).astype(np.complex64)


def edge_agreement(first: Edges, second: Edges) -> float:
    """The correlation of two edge fields: 1 if their edges run alike everywhere, and about 0 if they are unrelated."""
    scale = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.vdot(first, second).real / scale) if scale else 0.0
