"""FIELD=VALUE on the command line."""

import tomllib
from collections.abc import Iterable

from cspca.errors import InputError


def parse_settings(settings: Iterable[str]) -> dict[str, object]:
    """Recipe overrides. A value is TOML, or else a bare word."""
    overrides: dict[str, object] = {}
    for setting in settings:
        field, equals, value = (part.strip() for part in setting.partition("="))
        if not (field and equals and value):
            raise InputError(f"{setting!r} is not a setting: write FIELD=VALUE, such as schedule.learning_rate=1e-4.")
        try:
            overrides[field] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[field] = value
    return overrides
