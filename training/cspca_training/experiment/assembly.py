"""From the rows that an output folder holds, whichever processes made them, to its tables and figures."""

import logging
from pathlib import Path

from cspca_training.experiment.comparison import compare
from cspca_training.experiment.figures import draw_figures
from cspca_training.experiment.results import read_rows
from cspca_training.experiment.tables import write_tables

log = logging.getLogger(__name__)


def assemble(out: Path) -> None:
    rows = read_rows(out)
    comparisons = compare(rows)
    write_tables(rows, comparisons, out)
    draw_figures(comparisons, out)
    log.info("The tables are in %s, and the figures beside them.", out / "tables.md")
