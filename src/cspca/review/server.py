"""Serving the review page."""

import logging
import secrets
import socket
import tempfile
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

from waitress.server import BaseWSGIServer, create_server

from cspca.errors import CspcaError
from cspca.review.app import LARGEST_REQUEST_BYTES, review_app
from cspca.review.marks import MARKS_FOLDER
from cspca.review.saving import MarksStore
from cspca.review.work import Work

LOOPBACK, EVERY_ADDRESS = "127.0.0.1", "0.0.0.0"


@dataclass(frozen=True)
class ReviewServer:
    """A server that is listening, and the address of its page."""

    waitress: BaseWSGIServer
    address: str

    @classmethod
    def listen(
        cls, results: str | PathLike[str], *, host: str = LOOPBACK, port: int = 0, hide_candidates: bool = False
    ) -> Self:
        """Listen for a review of an output folder, on any free port by default.

        Raises:
            CspcaError: The folder has nothing to review or takes no marks, or the port cannot be had.
        """
        work = Work(store=MarksStore(Path(results).resolve()), hide_candidates=hide_candidates)
        _check(work)
        try:
            listener = socket.create_server((host, port))
        except OSError as cause:
            remedy = "choose another --port" if host == LOOPBACK else "check --host, or choose another --port"
            reason = str(cause.strerror).partition(" (")[0]
            raise CspcaError(f"Cannot listen on {host}:{port} ({reason}): {remedy}.") from cause
        name = LOOPBACK if host == EVERY_ADDRESS else host.lower()
        secret = secrets.token_urlsafe(16)
        app = review_app(work, secret=secret, hosts={LOOPBACK, "localhost", name})
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request has to wait
        server = create_server(app, sockets=[listener], max_request_body_size=LARGEST_REQUEST_BYTES)
        return cls(server, f"http://{name}:{listener.getsockname()[1]}/{secret}/")

    def run(self) -> None:
        """Answer until Ctrl+C is pressed."""
        self.waitress.run()


def _check(work: Work) -> None:
    folder, work_list = work.store.results, work.work_list()
    if work_list.left_out and not work_list.tasks:
        raise CspcaError(f"The results in {folder} are too old to review, or damaged: run cspca predict again.")
    if not work_list.tasks:
        raise CspcaError(f"{folder} holds no results: name the output folder of cspca predict.")
    try:
        (folder / MARKS_FOLDER).mkdir(exist_ok=True)
        tempfile.TemporaryFile(dir=folder / MARKS_FOLDER).close()
    except OSError as cause:
        raise CspcaError(f"Marks cannot be saved in {folder} ({cause.strerror}): make it writable.") from cause
