"""`cspca predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from cspca.errors import CspcaError
from cspca.system.hardware import Device

if TYPE_CHECKING:
    from cspca.batch.run import Batch
    from cspca.readers.cases import CaseSource


def predict(
    source: Annotated[
        Path, Argument(metavar="INPUT", help="A folder or zip of DICOM or volumes, one T2 file, or a CSV manifest.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The folder for the results. Name it again to resume.")
    ] = None,
    model: Annotated[Path | None, Option(help="A model folder. Default: the starter model.")] = None,
    device: Annotated[Device, Option(help="Where to compute.")] = Device.AUTO,
    clinical: Annotated[
        Path | None, Option(help="A CSV of psa, psad or prostate_volume, by case, patient ID or accession number.")
    ] = None,
    series: Annotated[
        Path | None, Option(help="A CSV of DICOM series numbers to use instead, with the columns case,t2w,adc,hbv.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show which scans would be used, and why.")] = False,
    workers: Annotated[int, Option(min=1, help="Processes that read and write, at up to 600 MB each.")] = 2,
) -> None:
    """Detect csPCa in every exam of INPUT. Open OUTPUT/index.html afterwards.

    The exit status is 0 if all cases are done, 1 if some failed, and 2 if none could be done.

    Example: cspca predict export/ -o results/ --clinical psa.csv
    """
    from cspca.batch.output import OutputFolder
    from cspca.batch.run import Batch
    from cspca.model.manifest import STARTER_MODEL, read_manifest
    from cspca.readers.discovery.search import find_cases
    from cspca.system.ranks import Rank

    exclude = output if output and OutputFolder(output).lies_in(source) else None
    if dry_run:
        raise Exit(_show(find_cases(source, clinical=clinical, series=series, exclude=exclude)))
    if output is None:
        raise CspcaError("There is nowhere to write: add -o FOLDER, or --dry-run.")
    folder, rank, model = OutputFolder(output), Rank.from_environment(), model or STARTER_MODEL
    folder.check(source)
    manifest = read_manifest(model)
    cases = find_cases(source, clinical=clinical, series=series, exclude=exclude)
    folder.check_cases(cases)
    batch = Batch(cases=cases, output=folder, model=model, manifest=manifest, device=device, workers=workers, rank=rank)
    raise Exit(_run(batch))


def _show(cases: Sequence["CaseSource"]) -> int:
    from cspca.batch.plan import describe

    for case in cases:
        echo("\n".join(describe(case)))
    refused = sum(bool(case.refusal) for case in cases)
    echo(f"{len(cases) - refused} ready and {refused} refused, going by names and headers. Nothing was written.")
    return _exit_status(good=len(cases) - refused, bad=refused)


def _run(batch: "Batch") -> int:
    from cspca.writers.report.pages import INDEX_NAME
    from cspca.writers.summary import Status

    try:
        batch.run()
    except CspcaError as stop:
        if not any(entry.status is Status.DONE for entry in batch.entries()):
            raise
        echo(f"error: {stop}", err=True)
        return 1
    batch.rank.wait_for_others()
    entries, index = batch.entries(), batch.output.path / INDEX_NAME
    done, failed, pending = (
        [entry for entry in entries if entry.status is status]
        for status in (Status.DONE, Status.FAILED, Status.PENDING)
    )
    elsewhere = f", {len(pending)} left to other ranks" if pending else ""
    echo(f"{len(done)} done, {len(failed)} failed{elsewhere}. Open {index}")
    if failed:
        others = f" {len(failed) - 1} more failed: see {index}" if len(failed) > 1 else ""
        echo(f"error: {failed[0].case}: {failed[0].error}{others}", err=True)
    return _exit_status(good=len(done) + len(pending), bad=len(failed))


def _exit_status(*, good: int, bad: int) -> int:
    return 0 if not bad else 1 if good else 2
