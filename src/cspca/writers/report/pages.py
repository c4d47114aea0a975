"""Self-contained HTML: a report for each case, and an index of them all."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cspca.system.storage import whole_file
from cspca.writers.lookup import LOOKUP_NAME
from cspca.writers.report import wording
from cspca.writers.report.scene import GLAND, SCAN_NAMES, lesion_colour
from cspca.writers.result import DISCLAIMER, Result
from cspca.writers.summary import SUMMARY_NAME, Entry, by_likelihood

if TYPE_CHECKING:
    from cspca.readers.cases import Identity
    from cspca.writers.report.viewer import ViewerData

REPORT_NAME = "report.html"
INDEX_NAME = "index.html"


def write_report(data: ViewerData, result: Result, path: Path, *, patient: Identity | None = None) -> None:
    """Write the page that opens with the answer, and on which a reader scrolls through the scans."""
    _write(templates().get_template(REPORT_NAME).render(data=data, result=result, patient=patient), path)


def write_index(
    entries: Iterable[Entry], path: Path, *, has_lookup: bool = False, patients: Mapping[str, Identity] | None = None
) -> None:
    """Write the list of cases. It names only the `patients` that it is given, by case."""
    names = {"report": REPORT_NAME, "summary": SUMMARY_NAME, "lookup": LOOKUP_NAME if has_lookup else None}
    page = templates().get_template(INDEX_NAME)
    _write(page.render(entries=by_likelihood(entries), names=names, patients=patients or {}), path)


@cache
def templates(*packages: str) -> Environment:
    """The report's templates, and those in the `templates` folders of other packages that build on them."""
    loader = ChoiceLoader([PackageLoader(package) for package in (*packages, "cspca.writers.report")])
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )

    @cache
    def source(name: str) -> Markup:
        """A script or a style sheet, as it is."""
        return Markup(loader.get_source(environment, name)[0])

    environment.filters["script_json"] = _script_json
    environment.globals.update(
        source=source,
        wording=wording,
        disclaimer=DISCLAIMER,
        lesion_colour=lesion_colour,
        gland_colour=GLAND,
        scan_names=SCAN_NAMES,
    )
    return environment


def _script_json(value: object) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(msgspec.json.encode(value).replace(b"<", rb"\u003c").decode())


def _write(page: str, path: Path) -> None:
    with whole_file(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")
