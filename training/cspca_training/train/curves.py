"""A fold's losses and validation figures against its steps: as CSV, as a picture, and for TensorBoard."""

from collections.abc import Sequence
from importlib.util import find_spec

from cspca.system.storage import whole_file
from cspca.writers.table import write_table
from cspca_training.train.run import FoldFolder, Round

SMALLEST_DRAWN_LOSS = 1e-6


def write_curves(folder: FoldFolder, rounds: Sequence[Round]) -> None:
    """Write curves.csv, which has a row for each round of steps."""
    rows = _rows(folder, rounds)
    columns = tuple(dict.fromkeys(name for row in rows for name in row))
    write_table(folder.path / "curves.csv", columns, rows)


def draw_curves(folder: FoldFolder, rounds: Sequence[Round]) -> None:
    """Write curves.png and TensorBoard's events, each if its package is installed. A bare GPU host may have neither."""
    if find_spec("matplotlib"):
        _write_picture(folder, rounds)
    if find_spec("tensorboard"):
        _write_events(folder, rounds)


def _rows(folder: FoldFolder, rounds: Sequence[Round]) -> list[dict[str, float]]:
    validations = folder.read_validations()
    return [
        {"step": done.step}
        | done.losses
        | {f"validation {name}": value for name, value in validations.get(done.step, {}).items()}
        for done in rounds
    ]


def _write_picture(folder: FoldFolder, rounds: Sequence[Round]) -> None:
    from matplotlib.figure import Figure

    validations = dict(sorted(folder.read_validations().items()))
    figure = Figure(figsize=(11 if validations else 6, 4), layout="constrained")
    figure.suptitle(f"Fold {folder.fold}")
    panels = figure.subplots(1, 2 if validations else 1, squeeze=False, sharex=True)[0]
    for term in rounds[0].losses:
        losses = [max(done.losses.get(term, 0), SMALLEST_DRAWN_LOSS) for done in rounds]
        panels[0].plot([done.step for done in rounds], losses, label=term)
    panels[0].set(xlabel="step", ylabel="training loss", yscale="log")
    panels[0].legend()
    for name in dict.fromkeys(name for figures in validations.values() for name in figures):
        values = {step: figures[name] for step, figures in validations.items() if name in figures}
        panels[1].plot(list(values), list(values.values()), "o-", label=name)
        panels[1].set(xlabel="step", ylabel="on the held-out cases", ylim=(-0.02, 1.02))
        panels[1].legend()
    with whole_file(folder.path / "curves.png") as partial:
        figure.savefig(partial)


def _write_events(folder: FoldFolder, rounds: Sequence[Round]) -> None:
    """Write the whole history. `purge_step` makes TensorBoard drop what it had of the fold, so no step shows twice."""
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(folder.path / "tensorboard", purge_step=0) as writer:
        for row in _rows(folder, rounds):
            step = row.pop("step")
            for name, value in row.items():
                writer.add_scalar(name, value, step)
