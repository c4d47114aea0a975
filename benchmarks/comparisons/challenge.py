"""An exam with five full-size `challenge` networks, against the U-Net baseline once it is loaded.

The weights are random, and so find no gland. The networks therefore get the work that a gland in the middle gives them.
"""

from collections.abc import Iterator

from comparisons.inputs import NATIVE_WIDTH, Inputs
from comparisons.machine import CPU
from comparisons.table import Row
from comparisons.timing import seconds
from cspca.imaging.geometry import Box
from cspca.model.ensemble import Ensemble
from cspca.model.graph import Graph
from cspca.pipeline.alignment import aligned
from cspca.pipeline.grid import to_working_grid
from cspca.pipeline.normalisation import central_box, grid_centre, network_input
from cspca.readers.discovery.search import find_cases
from cspca_training.network.dynunet import build_network
from cspca_training.network.export import stored_weights, trace_layers
from cspca_training.recipe import load_recipe

FOLDS = 5


def compare(inputs: Inputs) -> Iterator[Row]:
    recipe = load_recipe("challenge")
    network, view = build_network(recipe), recipe.view
    graph = Graph(view=view, layers=trace_layers(network))
    ensemble = Ensemble(graph, [stored_weights(network)] * FOLDS, device=CPU, full_precision=True)
    (case,) = find_cases(inputs.t2w_scans(NATIVE_WIDTH)[0])

    def predict() -> None:
        exam = to_working_grid(aligned(case.read().exam), view.spacing)
        centre, width = grid_centre(exam), round(view.search.first_look_mm / view.spacing[0])
        first_look = Box.about(centre, (exam.grid.shape[0], width, width))
        ensemble.probabilities(network_input(exam, view, first_look, centre=centre), rough=True)
        ensemble.probabilities(network_input(exam, view, central_box(exam), centre=centre))

    work = f"Reading and the networks of a `challenge` model, {NATIVE_WIDTH}²"
    yield Row(work=work, ours=seconds(predict, repeats=1), peer=inputs.baseline_case_seconds(NATIVE_WIDTH))
