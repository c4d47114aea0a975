"""`cspca --help`."""

from collections.abc import Iterator

from comparisons.inputs import Inputs
from comparisons.table import Row
from comparisons.timing import CSPCA, typical_run


def compare(inputs: Inputs) -> Iterator[Row]:
    ours, bare = typical_run(CSPCA, "--help", repeats=9), typical_run("-c", "import typer", repeats=9)
    yield Row(work="`cspca --help`", ours=ours.seconds, target=0.3, limit=bare.seconds)
