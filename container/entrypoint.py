"""The image's entry point.

With no arguments it runs the Grand Challenge case in /input, or predicts all the exams there if it has another layout.
With arguments it is the `cspca` command. Either way, a model in /opt/ml/model wins over the built-in one.
"""

import os
import sys

from cspca.challenge.layout import INPUT, OUTPUT, model_in_use
from cspca.errors import CspcaError, InputError

COMMANDS = ("predict", "review", "demo", "container")


def main() -> None:
    if len(sys.argv) == 1:
        from cspca.readers.grand_challenge import is_grand_challenge

        if not os.access(INPUT, os.R_OK | os.X_OK):
            raise InputError(f"{INPUT} may not be read by this user: run the image with --user $(id -u):$(id -g).")
        if is_grand_challenge(INPUT):
            import process

            process.run_once()
        sys.argv += ["predict", str(INPUT), "-o", str(OUTPUT)]
    names_model = any(argument.partition("=")[0] == "--model" for argument in sys.argv)
    if sys.argv[1] in ("predict", "demo") and not names_model:
        sys.argv.insert(2, f"--model={model_in_use()}")

    if not sys.argv[1].startswith("-") and sys.argv[1] not in COMMANDS:
        raise CspcaError(
            f"The image has no command {sys.argv[1]}, only {', '.join(COMMANDS)}. "
            'To prepare, train or evaluate, run pip install ".[train]" in a cspca checkout.'
        )

    from cspca import cli

    cli.main()


if __name__ == "__main__":
    try:
        main()
    except CspcaError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
