"""Errors that a user can act on."""


class CspcaError(Exception):
    """A refusal. Its message names the file, the cause and what to do, and is shown with no traceback."""


class InputError(CspcaError):
    """A scan, label or table cannot be used."""


class ModelError(CspcaError):
    """A model folder cannot be used."""
