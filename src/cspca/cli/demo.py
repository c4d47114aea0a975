"""`cspca demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from cspca.errors import CspcaError

HIT_OVERLAP = 0.1
"""The intersection over union at which PI-CAI counts a lesion as found."""


def demo(
    output: Annotated[Path, Option("--output", "-o", help="Where to put the picture.")] = Path("demo"),
    model: Annotated[Path | None, Option(help="A model folder. Default: the starter model.")] = None,
) -> None:
    """Make a simulated exam with one lesion, look for the lesion, and draw the result.

    Example: cspca demo -o demo/
    """
    from cspca.detector import Detector
    from cspca.phantom import phantom
    from cspca.system.storage import whole_file
    from cspca.writers.report.picture import picture_png

    detector, simulated, picture = Detector.load(model), phantom(), output / "phantom.png"
    echo(f"Model: {detector.identity}")
    prediction = detector.predict_exam(simulated.exam)
    with whole_file(picture) as partial:
        partial.write_bytes(picture_png(prediction, caption="Simulated exam"))
    echo(f"Picture: {picture.resolve()}")
    for rank, lesion in enumerate(prediction.lesions, start=1):
        overlap = simulated.overlap(lesion.region)
        if overlap >= HIT_OVERLAP:
            echo(
                f"Found the simulated lesion as candidate {rank} of {len(prediction.lesions)}: {lesion.side}, "
                f"score {lesion.score:.2f}, {lesion.volume_ml:.1f} mL, intersection over union {overlap:.2f}."
            )
            return
    raise CspcaError(f"The model missed the simulated lesion: see {picture} for what it found instead.")
