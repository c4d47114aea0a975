"""`cspca prepare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option


def prepare(
    source: Annotated[
        Path, Argument(help="A folder of exams, a PI-CAI or Prostate158 download, an nnU-Net task, or a CSV manifest.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The data set's folder. Name it again to resume.")],
    labels: Annotated[
        Path | None,
        Option(help="A picai_labels checkout, a folder of lesion masks, or a CSV with the columns case and cspca."),
    ] = None,
    scribbles: Annotated[
        Path | None, Option(help="A folder of label maps, .seg.nrrd, .mrk.json or .fcsv files, named by case.")
    ] = None,
    meanings: Annotated[
        list[str] | None,
        Option("--map", metavar="LABEL=MEANING", help="What a scribble label is: lesion, gland or ignore; repeatable."),
    ] = None,
    splits: Annotated[Path | None, Option(help="A JSON of folds. Cases that it does not name are left out.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Cases at a time. Default: one a core, up to 16.")] = None,
) -> None:
    """Turn labelled exams into a data set for `cspca train`. The exit status is 1 if some cases failed.

    An exam is negative if its lesion mask is empty, or if your table says `no` under `cspca`.

    Example: cspca prepare images/ --labels picai_labels/ -o dataset/
    """
    from cspca_training.labels.legend import Legend
    from cspca_training.preparation.preparing import prepare as prepare_dataset

    legend = Legend.parse(meanings or [])
    summary = prepare_dataset(
        source, output, labels=labels, scribbles=scribbles, splits=splits, legend=legend, workers=workers
    )
    raise Exit(1 if summary.failed else 0)
