"""What every chart needs. Figures are made without pyplot, so no display or global state is involved."""

from pathlib import Path

from matplotlib.figure import Figure

from cspca.system.storage import whole_file


def literal(text: str) -> str:
    """A user's text, kept from being read as mathematics."""
    return text.replace("$", r"\$")


def save_figure(figure: Figure, path: Path) -> None:
    with whole_file(path) as partial:
        figure.savefig(partial, dpi=110)
