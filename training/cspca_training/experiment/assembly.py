"""From the rows that an output folder holds, whichever processes made them, to its tables and figures."""

import logging
from pathlib import Path

from cspca_training.experiment.figures import draw_figures
from cspca_training.experiment.results import read_rows
from cspca_training.experiment.set_tables import tabulate
from cspca_training.experiment.tables import write_tables

log = logging.getLogger(__name__)


def assemble(out: Path) -> None:
    rows = read_rows(out)
    set_tables = tabulate(rows)
    write_tables(rows, set_tables, out)
    draw_figures(set_tables, out)
    log.info("The tables are in %s, and the figures beside them.", out / "tables.md")
