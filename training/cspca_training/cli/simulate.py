"""`cspca simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cspca.errors import InputError
from cspca.system.workers import TRACEBACK_HELP

MOST_EXAMS = 100_000


def simulate(
    output: Annotated[Path, Option("--output", "-o", help="The cohort's folder. Name it again to resume.")],
    labels: Annotated[
        Path | None, Option(help="A picai_labels checkout, or part of one, for real anatomy. Default: made-up anatomy.")
    ] = None,
    count: Annotated[
        int | None, Option(min=1, max=MOST_EXAMS, help="How many exams. Default: every labelled case, or else 150.")
    ] = None,
    positives: Annotated[
        float | None,
        Option(
            help="The share of exams with significant cancer, from 0 to 1. Default: as in the labels, or else 0.28."
        ),
    ] = None,
    scanner: Annotated[
        list[str] | None, Option(help="3t (the default), 3t-b2000, 1.5t or endorectal. Repeat it for a mixture.")
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**32, help="The same seed and settings give the same cohort.")] = 0,
    exclude: Annotated[
        list[Path] | None, Option(help="Another cohort, whose patients to leave out. Repeat it for several.")
    ] = None,
    workers: Annotated[int | None, Option(min=1, help="How many exams to paint at once. Default: one a core.")] = None,
    traceback: Annotated[bool, Option("--traceback", help=TRACEBACK_HELP)] = False,
) -> None:
    """Make simulated exams, laid out as a PI-CAI download, to try training without real images.

    Example: cspca simulate --count 40 --positives 0.5 -o cohort/
    """
    from cspca_training.simulation.styles import Scanner

    if unknown := set(scanner or ()) - set(Scanner):
        raise InputError(f"{min(unknown)!r} is not a scanner style: use one of {', '.join(Scanner)}.")
    if positives is not None and not 0 <= positives <= 1:
        raise InputError(f"--positives is {positives:g}, but it is a share: give a number from 0 to 1.")

    from cspca_training.simulation.cohort import simulate as write_cohort

    write_cohort(
        output,
        labels=labels,
        count=count,
        positive_share=positives,
        scanners=[Scanner(name) for name in scanner or [Scanner.STANDARD]],
        seed=seed,
        exclude=exclude or (),
        workers=workers,
        tracebacks=traceback,
    )
