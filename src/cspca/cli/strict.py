"""Commands that refuse an option given twice. Typer would keep the last, and drop the first without a word."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from cspca.errors import CspcaError


class StrictCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple:
                raise CspcaError(f"{option.opts[0]} is given {count} times, but takes one value: give it once.")
        return super().parse_args(ctx, args)
