"""`cspca predict`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from cspca.errors import CspcaError
from cspca.system.hardware import Device
from cspca.system.workers import TRACEBACK_HELP

if TYPE_CHECKING:
    from cspca.batch.run import Batch
    from cspca.readers.cases import CaseSource

ALL_DONE, SOME_FAILED, NONE_DONE = 0, 1, 2


def predict(
    source: Annotated[
        Path,
        Argument(metavar="INPUT", help="A folder or zip of DICOM or volumes, one T2 file, or a table of files."),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The folder for the results. Name it again to resume.")
    ] = None,
    model: Annotated[str, Option(help="A model folder, or starter.")] = "starter",
    clinical: Annotated[
        Path | None,
        Option(
            help="A CSV file or Excel workbook with the column psa or psad, and optionally prostate_volume and age. "
            "Its rows are matched by case, patient ID or accession number."
        ),
    ] = None,
    series: Annotated[
        Path | None,
        Option(help="A table of the DICOM series numbers to use, with the columns case, t2w, adc and hbv."),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(min=0, max=1, help="The score from which a lesion is called suspicious. Default: the model's own."),
    ] = None,
    identify: Annotated[
        bool, Option("--identify", help="Show each patient's name, ID and study date in the index, report and dry run.")
    ] = False,
    allow_doubts: Annotated[
        bool,
        Option("--allow-doubts", help="Score and flag an exam whose scans look wrong, instead of refusing it."),
    ] = False,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Also write each voxel's probability of lesion, as a volume.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show which scans would be used, and why.")] = False,
    device: Annotated[Device, Option(help="Where the model runs.")] = Device.AUTO,
    workers: Annotated[int, Option(min=1, help="Processes that read and write, at up to 600 MB each.")] = 2,
    traceback: Annotated[bool, Option("--traceback", help=TRACEBACK_HELP)] = False,
) -> None:
    """Detect csPCa in every exam of INPUT. Open index.html in the output folder afterwards.

    The exit status is 0 if all cases are done, 1 if some failed, and 2 if none could be done.

    Example: cspca predict export/ -o results/ --clinical psa.csv
    """
    from cspca.batch.checks import check_case_folders, check_output, lies_in, with_name_checked
    from cspca.batch.ledger import Ledger
    from cspca.batch.output import OutputFolder
    from cspca.batch.run import Batch
    from cspca.batch.stages import Options
    from cspca.model.manifest import model_folder, read_manifest
    from cspca.readers.discovery.search import find_cases
    from cspca.system.ranks import Rank

    exclude = output if output and lies_in(output, source) else None

    def search() -> list["CaseSource"]:
        found = find_cases(source, clinical=clinical, series=series, exclude=exclude, workers=workers)
        return [with_name_checked(case) for case in found]

    if dry_run:
        raise Exit(_show(search(), identify=identify))
    if output is None:
        raise CspcaError("There is nowhere to write the results: add -o FOLDER, or --dry-run.")
    rank = Rank.from_environment()
    check_output(output, source)
    manifest = read_manifest(model_folder(model))
    cases = search()
    check_case_folders(output, cases)
    options = Options(threshold=threshold, identify=identify, allow_doubts=allow_doubts, probabilities=probabilities)
    ledger = Ledger(cases, OutputFolder(output), manifest, options)
    batch = Batch(
        ledger=ledger, model=model_folder(model), device=device, rank=rank, workers=workers, tracebacks=traceback
    )
    raise Exit(_run(batch))


def _show(cases: Sequence["CaseSource"], *, identify: bool) -> int:
    """Print the plan, and return the exit status."""
    from cspca.batch.console import plan_lines

    for case in cases:
        echo("\n".join(plan_lines(case, identify=identify)))
    ready = [case for case in cases if not case.refusal]
    refused = len(cases) - len(ready)
    with_psa = sum(bool(case.clinical.psa or case.clinical.density) for case in ready)
    echo(f"{with_psa} of {len(ready)} cases would get a PSA density.")
    echo(f"{len(ready)} ready and {refused} refused, going by names and headers. Nothing was written.")
    return _exit_status(good=len(ready), bad=refused)


def _run(batch: "Batch") -> int:
    """Run the batch, say how it went, and return the exit status."""
    from cspca.batch.console import density_line
    from cspca.writers.report.pages import INDEX_NAME
    from cspca.writers.summary import Status

    try:
        batch.run()
    except CspcaError as stop:
        if not any(entry.status is Status.DONE for entry in batch.ledger.entries()):
            raise
        echo(f"error: {stop}", err=True)
        return SOME_FAILED
    batch.rank.wait_for_others()
    entries, index = batch.ledger.entries(), batch.output.path / INDEX_NAME
    done = [entry.result for entry in entries if entry.status is Status.DONE and entry.result]
    failed = [entry for entry in entries if entry.error]
    pending = sum(entry.status is Status.PENDING for entry in entries)
    outdated = sum(entry.status is Status.OUTDATED for entry in entries)
    kept = f" ({outdated} with an earlier result, which is kept and marked out of date)" if outdated else ""
    elsewhere = f", {pending} left to other ranks" if pending else ""
    if done:
        echo(density_line(done))
    echo(f"{len(done)} done, {len(failed)} failed{kept}{elsewhere}. Open {index}")
    if done:
        echo(f"To check the findings and mark lesions, run: cspca review {shlex.quote(str(batch.output.path))}")
    if failed:
        others = f" {len(failed) - 1} more failed: see {index}" if len(failed) > 1 else ""
        echo(f"error: {failed[0].case}: {failed[0].error}{others}", err=True)
    return _exit_status(good=len(done) + pending, bad=len(failed))


def _exit_status(*, good: int, bad: int) -> int:
    if not bad:
        return ALL_DONE
    return SOME_FAILED if good else NONE_DONE
