"""`cspca review`."""

import webbrowser
from pathlib import Path
from threading import Thread
from typing import Annotated

from typer import Argument, Option, echo

USUAL_PORT = 8642
"""Always the same, because a browser keeps changes that could not be saved by host and port."""


def review(
    results: Annotated[Path, Argument(metavar="OUT", help="The output folder of cspca predict.")],
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on. 0 takes any free one.")] = USUAL_PORT,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
    hide_candidates: Annotated[
        bool, Option("--hide-candidates", help="Do not show what the model found, for marks that will test it.")
    ] = False,
    host: Annotated[
        str,
        Option(help="The IPv4 address to listen on. By default only this computer can connect. In Docker: 0.0.0.0."),
    ] = "127.0.0.1",
) -> None:
    """Accept or reject the model's candidates in a browser, and scribble in the lesions that it missed.

    Every change is saved at once in OUT/marks. Train on the marks with cspca prepare --labels OUT.

    Example: cspca review results/
    """
    from cspca.review.marks import MARKS_FOLDER
    from cspca.review.server import ReviewServer

    server = ReviewServer.listen(results, host=host, port=port, hide_candidates=hide_candidates)
    echo(f"Open {server.address}")
    echo(f"Marks are saved in {results / MARKS_FOLDER} as you make them. Press Ctrl+C to stop.")
    if not no_browser:
        Thread(target=webbrowser.open, args=(server.address,), daemon=True).start()  # some browsers do not return
    server.run()
