"""What every chart needs. Figures are made without pyplot, so no display or global state is involved."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from cspca.system.storage import whole_file

DOTS_PER_INCH = 110


def literal(text: str) -> str:
    """A user's text, kept from being read as mathematics, or as a legend's entry to hide."""
    return text.replace("$", r"\$").lstrip("_")


def png_bytes(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=DOTS_PER_INCH)
    return buffer.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(png_bytes(figure))
