"""The counts behind the paper's three findings.

As in its section 3.1, a configuration is one comparison: the same dimensions, data set and metric, and either the
means over folds or the ensembles.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

from cspca_training.experiment.names import DIMENSIONS, UNET_LABELS, paper_recipe
from cspca_training.experiment.set_tables import MAIN_METRICS, Grid, cell_of


@dataclass(frozen=True)
class Tally:
    better: int
    equal: int
    worse: int

    @classmethod
    def of(cls, differences: Iterable[float | None]) -> Self:
        known = [round(difference, 9) for difference in differences if difference is not None]
        return cls(sum(each > 0 for each in known), known.count(0), sum(each < 0 for each in known))

    def __str__(self) -> str:
        total = self.better + self.equal + self.worse
        if not total:
            return "not run"
        return f"{self.better} of {total}" + (f" ({self.equal} tied)" if self.equal else "")


def findings(grids: Sequence[Grid]) -> dict[str, Tally]:
    """In how many configurations each finding holds, over these data sets."""
    cells = [cell_of(*each) for each in product(grids, UNET_LABELS, MAIN_METRICS)]
    return {
        "Constraints beat partial CE": Tally.of(
            [*_margins(grids, "it", over="partial-ce"), *_margins(grids, "cb", over="partial-ce")]
        ),
        "CB beats IT": Tally.of(_margins(grids, "cb", over="it")),
        "Ensembles help out of domain": Tally.of(_difference(cell.ensemble, cell.mean) for cell in cells),
    }


def _margins(grids: Sequence[Grid], method: str, *, over: str) -> Iterator[float | None]:
    for grid, dimensions, metric in product(grids, DIMENSIONS, MAIN_METRICS):
        first, second = (cell_of(grid, paper_recipe(dimensions, each), metric) for each in (method, over))
        yield _difference(first.mean, second.mean)
        yield _difference(first.ensemble, second.ensemble)


def _difference(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first - second
