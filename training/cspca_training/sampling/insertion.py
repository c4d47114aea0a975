"""Simulated lesions and benign findings, painted into real glands and marked like real ones.

Each function changes the first few samples of a batch in place, which is where the sampler puts those that it wants
painted. The rest of the batch then costs nothing.
"""

import torch
from torch import Tensor

from cspca.imaging.scans import Scan
from cspca.imaging.working import Tissue
from cspca.model.view import View
from cspca_training.labels import classes
from cspca_training.labels.scribbles import valid_circles
from cspca_training.sampling.samples import Samples
from cspca_training.simulation.fields import box_blurred
from cspca_training.simulation.painting import paint
from cspca_training.simulation.placing import Placed, place_findings

SMALLEST_SCRIBBLED_MM2 = 6
"""A reader would not mark a smaller part of a lesion. Such a slice is left open."""
CLEARANCE_MM = 14
"""Between a real scribble and anything that is painted beside it."""
PAINTED_ADC_UNIT = 1000.0
"""`paint` takes the ADC in 10⁻³ mm²/s."""


def insert_benign_findings(samples: Samples, chosen: Tensor, view: View, *, beside_scribbles: bool) -> None:
    """Paint a benign finding into each of the first n samples for which the (n,) `chosen` is true."""
    marks = samples.marks[: len(chosen)]
    placed = _insert(samples, chosen, view, significant=False, beside_scribbles=beside_scribbles)
    marks.copy_(classes.with_inserted_benign_findings(marks, inside=placed.depth > 0))


def insert_lesions(samples: Samples, chosen: Tensor, view: View, *, beside_scribbles: bool, outlined: bool) -> None:
    """Paint a lesion into each chosen sample, and outline it or scribble in it."""
    count, pixel_mm = len(chosen), view.spacing[0]
    marks = samples.marks[:count]
    placed = _insert(samples, chosen, view, significant=True, beside_scribbles=beside_scribbles)
    marked = placed.depth > 0
    if not outlined:
        slices = marked.flatten(0, 1)
        large = slices.sum(dim=(1, 2), keepdim=True) * pixel_mm**2 >= SMALLEST_SCRIBBLED_MM2
        marked = valid_circles(slices & large, pixel_mm=pixel_mm).view_as(marked)
    marks.copy_(classes.with_inserted_lesions(marks, marked=marked, distance=placed.distance, outlined=outlined))
    samples.absent[:count, Tissue.LESION] &= ~(placed.distance < 0).flatten(1).any(dim=1)
    samples.outlined[:count] = torch.where(chosen, outlined and not beside_scribbles, samples.outlined[:count])


def _insert(samples: Samples, chosen: Tensor, view: View, *, significant: bool, beside_scribbles: bool) -> Placed:
    count, pixel_mm = len(chosen), view.spacing[0]
    scans, marks, levels = samples.scans[:count], samples.marks[:count], samples.gland_levels[:count].clone()
    gland = (marks & classes.GLAND_MASK > 0) & chosen.view(count, 1, 1, 1)
    if beside_scribbles:
        scribbles = (marks & classes.LESION).amax(dim=1, keepdim=True).float()
        gland &= box_blurred(scribbles, round(CLEARANCE_MM / pixel_mm)) == 0
    predicted = slice(view.neighbours, marks.shape[1] - view.neighbours)
    zone = marks & classes.PERIPHERAL > 0
    placed = place_findings(gland, zone, significant=significant, spacing=view.spacing, through=predicted)

    adc_scale = view.normalisation.adc_unit / PAINTED_ADC_UNIT
    scans[:, Scan.ADC.channel] *= adc_scale
    levels[:, Scan.ADC.channel] *= adc_scale
    scans.copy_(paint(scans, placed.depth, placed.findings, levels, spacing_mm=pixel_mm))
    scans[:, Scan.ADC.channel] /= adc_scale
    return placed
