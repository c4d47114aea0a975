"""`validation.html`: an evaluation on one page, which loads nothing and names no patient."""

import base64
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, StrictUndefined

from cspca.model.calibration import LikelihoodKind
from cspca.writers.result import DISCLAIMER
from cspca_training.evaluation import console
from cspca_training.evaluation.evaluation import Evaluation
from cspca_training.evaluation.metrics import EvaluatedCase
from cspca_training.evaluation.report import Report
from cspca_training.evaluation.wording import with_interval

PAGE_NAME = "validation.html"
CASE_PAGE_NAME = "report.html"
PLOT_TITLES = {
    "roc.png": "ROC curve",
    "calibration.png": "Calibration plot",
    "froc.png": "FROC curve",
    "pr.png": "Precision-recall curve",
}


@dataclass(frozen=True, kw_only=True)
class _CaseRow:
    """`link` leads to the case's own report, if it has one."""

    name: str
    link: str | None
    likelihood: float | None
    top_score: float | None
    pirads: float | None
    psa_density: float | None
    lesions: int
    hits: int


def render_page(report: Report, evaluation: Evaluation, plots: Mapping[str, bytes], out: Path) -> str:
    """The page as it is to lie in `out`, with the plots inside it."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name(PAGE_NAME).read_text(encoding="utf-8"))
    positives = [_case_row(evaluation, case, out) for case in evaluation.metrics.cases if case.positive]
    kinds = {result.likelihood_kind for result in evaluation.results.values() if result.is_determined}
    return template.render(
        report=report,
        console=console,
        with_interval=with_interval,
        plots={PLOT_TITLES[file]: base64.b64encode(content).decode() for file, content in plots.items()},
        is_probability=kinds == {LikelihoodKind.PROBABILITY},
        missed=[row for row in positives if row.name in report.missed],
        with_missed_lesions=[row for row in positives if row.hits < row.lesions],
        left_out=_left_out(evaluation),
        disclaimer=DISCLAIMER,
    )


def _case_row(evaluation: Evaluation, case: EvaluatedCase, out: Path) -> _CaseRow:
    page = evaluation.predictions.path / case.name / CASE_PAGE_NAME
    labels, result = evaluation.truth.cases[case.name], evaluation.results.get(case.name)
    stored = evaluation.predictions.cases.get(case.name)
    is_scored = stored is not None and stored.is_determined
    return _CaseRow(
        name=case.name,
        link=quote(Path(os.path.relpath(page.resolve(), out.resolve())).as_posix()) if page.is_file() else None,
        likelihood=case.likelihood if is_scored else None,
        top_score=result.top_score if result and is_scored else None,
        pirads=labels.pirads,
        psa_density=labels.psa_density,
        lesions=sum(match.lesion for match in case.matches or ()),
        hits=case.hits,
    )


def _left_out(evaluation: Evaluation) -> dict[str, str]:
    """The predicted cases that are in no figure, and why."""
    reasons = dict(evaluation.unlabelled) | dict.fromkeys(evaluation.withheld, "A model was trained on its patient.")
    for name in evaluation.unanswered:
        result = evaluation.predictions.results.get(name)
        flags = " ".join(result.flags) if result and not result.is_determined else "The other model did not score it."
        reasons[name] = evaluation.predictions.failures.get(name) or flags
    return dict(sorted(reasons.items()))
