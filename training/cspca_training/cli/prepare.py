"""`cspca prepare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cspca.system.workers import TRACEBACK_HELP


def prepare(
    source: Annotated[
        Path, Argument(help="A folder of exams, a PI-CAI or Prostate158 download, an nnU-Net task, or a manifest.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The data set's folder. Name it again to resume.")],
    labels: Annotated[
        list[Path] | None,
        Option(
            help="A folder of results that was marked in `cspca review`, a picai_labels checkout, a folder of lesion "
            "masks, or a table with the columns case and cspca. Repeat it to combine them."
        ),
    ] = None,
    scribbles: Annotated[
        Path | None,
        Option(help="A folder of label maps, DICOM SEG, .seg.nrrd, .mrk.json or .fcsv files, named by case."),
    ] = None,
    meanings: Annotated[
        list[str] | None,
        Option(
            "--map",
            metavar="LABEL=MEANING",
            help="What a label in those files is: lesion, gland, pz, tz, benign or ignore. Repeat it for each label.",
        ),
    ] = None,
    series: Annotated[Path | None, Option(help="A table that chooses DICOM series, as for `cspca predict`.")] = None,
    splits: Annotated[
        Path | None, Option(help="A JSON file of folds. Cases that it does not name are left out.")
    ] = None,
    pseudo_labels: Annotated[
        str | None,
        Option(metavar="MODEL", help="A model folder, or starter, that scribbles the exams known only to be positive."),
    ] = None,
    allow_doubts: Annotated[
        bool, Option("--allow-doubts", help="Keep exams whose scans do not look right, and flag them in cases.csv.")
    ] = False,
    fine: Annotated[
        bool, Option(help="Store the scans with 0.5 mm pixels as well as 1 mm, which takes five times the disk space.")
    ] = True,
    workers: Annotated[int | None, Option(min=1, help="Cases at a time. Default: one a core, up to 16.")] = None,
    tracebacks: Annotated[bool, Option("--traceback", help=TRACEBACK_HELP)] = False,
) -> None:
    """Turn labelled exams into a data set for `cspca train`. The exit status is 1 if some cases failed.

    An exam is negative if it was reviewed as clear, its lesion mask is empty, or your table says `no` under `cspca`.

    Example: cspca prepare export/ --labels results/ -o dataset/
    """
    from cspca_training.preparation import preparing

    summary = preparing.prepare(
        source,
        output,
        labels=labels,
        scribbles=scribbles,
        meanings=meanings or (),
        series=series,
        splits=splits,
        pseudo_labels=pseudo_labels,
        allow_doubts=allow_doubts,
        fine=fine,
        workers=workers,
        tracebacks=tracebacks,
    )
    raise Exit(1 if summary.failed else 0)
