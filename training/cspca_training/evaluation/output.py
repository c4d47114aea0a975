"""An evaluation's folder. Only files that an earlier evaluation wrote, and that nobody has changed, are replaced."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cspca.errors import InputError
from cspca.system.storage import checksum, write_json
from cspca.writers.table import write_table
from cspca_training.evaluation.bootstrap import Bootstrap
from cspca_training.evaluation.case_level import clinical_predictors
from cspca_training.evaluation.case_table import case_rows
from cspca_training.evaluation.charts import png_bytes
from cspca_training.evaluation.evaluation import Evaluation
from cspca_training.evaluation.page import PAGE_NAME, render_page
from cspca_training.evaluation.plots import calibration_plot, froc_plot, precision_recall_plot, roc_plot
from cspca_training.evaluation.report import Report

METRICS_NAME = "metrics.json"
CASES_NAME = "case_scores.csv"
FORMAT_1_FILES = (CASES_NAME, "froc.png", "pr.png", "roc.png")
FILES = (*FORMAT_1_FILES, "calibration.png", PAGE_NAME)


class _Signature(Struct):
    """The fields by which a `metrics.json` is known to be ours. Format 1 has no checksums."""

    format_version: int
    predictions: str
    truth: str
    not_predicted: list[str]
    files: dict[str, str] | None = None


def check_output(out: Path) -> None:
    """Refuse a folder in which writing would replace somebody's work."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file: name a folder for the results.")
    earlier = _earlier_evaluation(out / METRICS_NAME)
    for path in (out / name for name in FILES if (out / name).exists()):
        if earlier is None or not _is_as_written(path, earlier):
            raise InputError(
                f"{path} is not as `cspca evaluate` wrote it, and would be replaced: move it, or name another folder."
            )


def write_output(out: Path, report: Report, evaluations: Sequence[Evaluation], bootstraps: Sequence[Bootstrap]) -> None:
    """Write every file aside, and then move them all in, so that a failure leaves the earlier ones whole."""
    plots = _plots(evaluations, bootstraps)
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=out) as name:
        partial = Path(name)
        for file, content in plots.items():
            (partial / file).write_bytes(content)
        rows = case_rows(evaluations)
        write_table(partial / CASES_NAME, list(rows[0]), rows)
        (partial / PAGE_NAME).write_text(render_page(report, evaluations[0], plots, out), "utf-8", errors="replace")
        checksums = {path.name: checksum(path) for path in sorted(partial.iterdir())}
        write_json(partial / METRICS_NAME, replace(report.without_ids(), files=checksums))
        check_output(out)
        for file in FILES:
            (out / file).unlink(missing_ok=True)
        for file in (METRICS_NAME, *checksums):
            (partial / file).replace(out / file)


def _earlier_evaluation(path: Path) -> _Signature | None:
    if not path.exists():
        return None
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Signature)
    except msgspec.DecodeError as cause:
        raise InputError(
            f"{path} is not from `cspca evaluate`, and would be replaced: move it, or name another folder."
        ) from cause


def _is_as_written(path: Path, earlier: _Signature) -> bool:
    if earlier.files is None:
        return path.name in FORMAT_1_FILES
    return earlier.files.get(path.name) == checksum(path)


def _plots(evaluations: Sequence[Evaluation], bootstraps: Sequence[Bootstrap]) -> dict[str, bytes]:
    """Each plot by its file's name. A biopsy sheet has no lesions to draw curves of."""
    names = ["Model"]
    if len(evaluations) > 1:
        names = [
            f"{letter} {Path(*each.predictions.path.parts[-2:])}"
            for letter, each in zip("AB", evaluations, strict=True)
        ]
    models = {name: evaluation.metrics for name, evaluation in zip(names, evaluations, strict=True)}
    clinical = {predictor.label: metrics for predictor, metrics in clinical_predictors(evaluations[0]).items()}
    caveat = _caveat(evaluations)
    figures = {
        "roc.png": roc_plot(models | clinical, dict(zip(names, bootstraps, strict=True)), caveat=caveat),
        "calibration.png": calibration_plot(models, caveat=caveat),
    }
    if not evaluations[0].truth.is_sheet:
        figures["froc.png"] = froc_plot(models, caveat=caveat)
        figures["pr.png"] = precision_recall_plot(models, caveat=caveat)
    return {file: png_bytes(figure) for file, figure in figures.items()}


def _caveat(evaluations: Sequence[Evaluation]) -> str:
    caveats = {
        "Simulated data": any(evaluation.simulated for evaluation in evaluations),
        "Scored on training patients": any(any(evaluation.trained_on.values()) for evaluation in evaluations),
    }
    return ". ".join(caveat for caveat, holds in caveats.items() if holds)
