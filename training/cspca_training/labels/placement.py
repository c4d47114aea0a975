"""Checks that lesion labels lie where lesions can, once the whole gland is known."""

import numpy as np
from scipy.spatial import KDTree

from cspca.errors import InputError
from cspca.imaging.geometry import Geometry
from cspca_training.dataset import Annotation, Labels
from cspca_training.labels.drawing import Drawing
from cspca_training.labels.labelling import CaseLabels
from cspca_training.labels.masks import AnatomyInMask

MOST_OF_GLAND = 0.8
"""The largest share of a gland that lesions may cover. The most in PI-CAI is 0.77."""
FARTHEST_LESION_MM = 20
"""From the gland. It leaves room for a lesion that has grown beyond it, and for an imperfect gland."""


def check_placement(labels: Labels, annotation: Annotation, grid: Geometry, files: CaseLabels) -> None:
    """Refuse labels that would teach that the gland, or muscle or fat, is cancer."""
    gland = labels.gland
    if np.count_nonzero(labels.lesion.within(gland.box) & gland.mask) > MOST_OF_GLAND * gland.voxels:
        path = files.lesion_mask or files.marks[0]
        raise AnatomyInMask(
            f"{path} marks nearly the whole gland as lesion: say which label is the gland, as in --map 1=gland."
        )
    scribbles = labels.lesion if annotation is Annotation.SCRIBBLES else labels.scribbles
    if not scribbles.voxels:
        return
    gland_points = KDTree(Drawing(gland, grid).points)
    for scribble in Drawing(scribbles, grid).parts():
        distance = gland_points.query(scribble.points)[0].min()
        if distance > FARTHEST_LESION_MM:
            raise InputError(
                f"{', '.join(map(str, files.marks))} has a lesion mark {distance:.0f} mm from the gland, at LPS "
                f"{np.rint(scribble.points[0]).astype(int).tolist()}: erase it, or check that it is this exam's file."
            )
