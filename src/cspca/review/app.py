"""The review page and the three requests that it makes. Every address begins with a secret."""

import hashlib
import secrets
from collections.abc import Collection
from http import HTTPStatus
from urllib.parse import urlsplit

import msgspec
from flask import Flask, Response, abort, request
from msgspec import Struct

from cspca.errors import CspcaError
from cspca.review.marks import ReviewedExam
from cspca.review.saving import Edit
from cspca.review.work import Work
from cspca.writers.report.pages import templates

LARGEST_REQUEST_BYTES = 8 * 2**20
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Changes(Struct, frozen=True):
    """What a page sends: the edits of one exam that it has not yet seen saved, oldest first."""

    exam: ReviewedExam
    edits: list[Edit]


def review_app(work: Work, *, secret: str, hosts: Collection[str]) -> Flask:
    """An application that answers only under `secret`, only to the names in `hosts`, and only to its own page."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = LARGEST_REQUEST_BYTES

    @app.before_request
    def admit() -> None:
        own_origin = request.host_url.rstrip("/")
        if urlsplit(own_origin).hostname not in hosts or request.origin not in (None, own_origin):
            abort(_text("This address is not the review's: open the one that it printed.", HTTPStatus.FORBIDDEN))
        if not secrets.compare_digest(request.path.split("/")[1].encode(), secret.encode()):
            abort(_text("Each start of cspca review has a new address: open the one it printed.", HTTPStatus.FORBIDDEN))

    @app.get(f"/{secret}/")
    def page() -> str:
        folder = hashlib.sha256(bytes(work.store.results)).hexdigest()[:16]
        settings = {"folder": folder, "candidates_hidden": work.hide_candidates}
        return templates("cspca.review").get_template("review.html").render(settings=settings)

    @app.get(f"/{secret}/exams")
    def work_list() -> Response:
        return _json(work.work_list())

    @app.get(f"/{secret}/exams/<case>")
    def exam(case: str) -> Response:
        return _json(work.open(case))

    @app.post(f"/{secret}/marks")
    def save() -> Response:
        changes = msgspec.json.decode(request.get_data(), type=Changes)
        return _json(work.store.save(changes.exam, changes.edits))

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(msgspec.DecodeError)
    def malformed(error: Exception) -> Response:
        return _text(f"The change was refused ({error}): make it again.", HTTPStatus.BAD_REQUEST)

    @app.errorhandler(CspcaError)
    def refused(error: Exception) -> Response:
        return _text(str(error), HTTPStatus.CONFLICT)

    @app.errorhandler(OSError)
    def unwritable(error: OSError) -> Response:
        cause = f"{work.store.results} cannot be written ({error.strerror or error})"
        return _text(f"{cause}: check its permissions and the free space.", HTTPStatus.INSUFFICIENT_STORAGE)

    return app


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), mimetype="application/json")


def _text(sentence: str, status: HTTPStatus) -> Response:
    return Response(sentence, status, mimetype="text/plain")
