"""The `cspca` command. Each subcommand has a module that imports its work only when it runs."""

import logging
import sys
from importlib.metadata import entry_points

import typer

from cspca.cli import container, demo, predict, review
from cspca.cli.strict import StrictCommand
from cspca.errors import CspcaError
from cspca.system.hardware import let_idle_threads_sleep

TRAINING_MODULES = {
    "grand_challenge_metrics",
    "matplotlib",
    "monai",
    "picai_eval",
    "report_guided_annotation",
    "sklearn",
}
COMMANDS_GROUP = "cspca.commands"
"""The entry points of packages that add commands. Each is a function that takes the Typer app."""

app = typer.Typer(
    help="Detect clinically significant prostate cancer in biparametric MRI. Research software, not a medical device.",
    epilog="Example: cspca predict exams/ -o results/",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(predict.predict)
app.command()(review.review)
for entry_point in entry_points(group=COMMANDS_GROUP):
    entry_point.load()(app)
app.command()(demo.demo)
app.add_typer(container.app, name="container")
for command in app.registered_commands:
    command.cls = StrictCommand


def main() -> None:
    """Run a command. A refusal is one line on stderr and exit status 2."""
    let_idle_threads_sleep()
    for package in ("cspca", "cspca_training"):
        logging.getLogger(package).addHandler(logging.StreamHandler(sys.stdout))
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app(prog_name="cspca")
    except CspcaError as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(f"{error}: check the path, its permissions and the free space.")
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in TRAINING_MODULES:
            raise
        _refuse(f'This command needs {error.name}: in a cspca checkout, run pip install ".[train]"')


def _refuse(reason: str) -> None:
    typer.echo(f"error: {reason}", err=True)
    sys.exit(2)
