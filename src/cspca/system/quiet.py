"""Importing the PI-CAI libraries without their banners."""

import io
from contextlib import redirect_stdout
from importlib import import_module
from types import ModuleType


def import_quietly(name: str) -> ModuleType:
    with redirect_stdout(io.StringIO()):
        return import_module(name)
