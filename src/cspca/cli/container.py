"""`cspca container`: what `build.sh`, `test.sh` and `export.sh` run in the image, so that a host needs no Python."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

from cspca.errors import CspcaError

app = Typer(
    help="Check a model, an image or its archive.",
    epilog="Example: cspca container model runs/first/model",
    no_args_is_help=True,
)

ModelFolder = Annotated[
    Path | None,
    Argument(help="A model folder, or starter. Default: the model in /opt/ml/model, or else the built-in one."),
]


@app.command()
def model(folder: ModelFolder = None) -> None:
    """Check that a model folder is whole, and name the model.

    Example: cspca container model runs/first/model
    """
    from cspca.challenge.reference import read_reference
    from cspca.detector import Detector

    folder = _model(folder)
    detector = Detector.load(folder, device="cpu")
    read_reference(folder)
    echo(f"Model: {detector.identity}")


@app.command()
def manifest(folder: ModelFolder = None) -> None:
    """Print a model's model.json in the newest format, which holds no trace of a patient's ID.

    Example: cspca container manifest runs/first/model
    """
    import msgspec

    from cspca.model.manifest import read_manifest

    echo(msgspec.json.format(msgspec.json.encode(read_manifest(_model(folder)))))


@app.command()
def reference(folder: Annotated[Path, Argument(help="A model folder.")]) -> None:
    """Record a model's result on the simulated phantom exam again, after a change to the model or an upgrade of cspca.

    Example: cspca container reference runs/first/model
    """
    from cspca.challenge.reference import REFERENCE_NAME, write_reference

    write_reference(_model(folder))
    echo(f"Wrote {_model(folder) / REFERENCE_NAME}")


@app.command()
def phantom(output: Annotated[Path, Option("--output", "-o", help="The folder to write.")]) -> None:
    """Write the simulated phantom exam as a Grand Challenge input folder.

    Example: cspca container phantom -o phantom/
    """
    from cspca.challenge.inputs import write_scans
    from cspca.phantom import phantom as make_phantom

    write_scans(make_phantom().exam, output)
    echo(f"Wrote the simulated phantom exam to {output}")


@app.command()
def check(
    result: Annotated[Path, Argument(help="The output folder of process.py for the phantom.")],
    folder: ModelFolder = None,
) -> None:
    """Check a result for the phantom against the PI-CAI rules and the model's reference result.

    Example: cspca container check output/
    """
    from cspca.challenge.reference import compare_with_reference
    from cspca.challenge.rules import read_valid_submission
    from cspca.imaging.geometry import Geometry
    from cspca.phantom import phantom as make_phantom

    submission = read_valid_submission(result, Geometry.of(make_phantom().exam.t2w))
    echo("The result follows the PI-CAI rules.")
    comparison = compare_with_reference(submission, _model(folder))
    if comparison.faults:
        raise CspcaError(f"The result is not the model's reference result: {'; '.join(comparison.faults[:5])}.")
    if comparison.rounding:
        echo(f"The model repeats its reference result in float32. In reduced precision, {comparison.rounding[0]}.")
    else:
        echo("The result matches the model's reference result.")


@app.command()
def check_archive(
    name: Annotated[str, Argument(help="The archive's file name.")],
    size: Annotated[int, Option(help="Its size in bytes.")],
) -> None:
    """Apply Grand Challenge's upload checks to the saved image on standard input.

    Example: cspca container check-archive cspca.tar.gz --size $(wc -c < cspca.tar.gz) < cspca.tar.gz
    """
    from cspca.challenge import upload

    digest = upload.check_archive(sys.stdin.buffer, name=name, size=size)
    echo(f"{name} passes the upload checks: image {digest[:12]}, {size / upload.GIB:.2f} GiB.")
    echo("Grand Challenge takes uploads only from a verified account.")


def _model(folder: Path | None) -> Path:
    from cspca.challenge.layout import model_in_use
    from cspca.model.manifest import model_folder

    return model_folder(folder) if folder else model_in_use()
