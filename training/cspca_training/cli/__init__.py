"""The commands that training adds to `cspca`. Each imports its work only when it runs."""

from typer import Typer

from cspca_training.cli import calibrate, ensemble, evaluate, experiment, prepare, simulate, train


def add_commands(app: Typer) -> None:
    app.command()(prepare.prepare)
    app.command()(train.train)
    app.command()(ensemble.ensemble)
    app.command()(evaluate.evaluate)
    app.command()(calibrate.calibrate)
    app.command()(experiment.experiment)
    app.command()(experiment.tables)
    app.command()(experiment.sweep)
    app.command()(experiment.nndetection)
    app.command()(simulate.simulate)
