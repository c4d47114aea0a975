"""PSA values from a table's row or from Grand Challenge's JSON file."""

import json
from pathlib import Path

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.readers.tables.table import Row, column_name

PSA = ("psa", "psa_report", "total_psa")
PSA_DENSITY = ("psad", "psa_density", "psad_report")
PROSTATE_VOLUME = ("prostate_volume", "prostate_volume_report", "volume")
LARGEST: dict[tuple[str, ...], float] = {PSA: 100_000, PSA_DENSITY: 1000, PROSTATE_VOLUME: 2000}
"""Beyond these, in ng/mL, ng/mL² and mL, a value is in another unit or is not a measurement."""


def clinical_of(row: Row) -> Clinical:
    """The clinical values in a row. Zero and negative values are the usual codes for a missing one."""
    return Clinical(
        psa=_value(row, PSA), psa_density=_value(row, PSA_DENSITY), prostate_volume=_value(row, PROSTATE_VOLUME)
    )


def read_clinical_json(path: Path) -> Clinical:
    """Read one JSON object. Any key may be missing or null, and a number may be in quotes."""
    try:
        values = json.loads(path.read_bytes()) or {}
    except (OSError, ValueError, RecursionError) as cause:
        raise InputError(f"{path} cannot be read ({cause}): give one JSON object.") from cause
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no JSON object: give one, with keys such as PSA_report.")
    cells = {column_name(key): str(value).strip() for key, value in values.items()}
    return clinical_of(Row(path=path, cells=cells))


def _value(row: Row, names: tuple[str, ...]) -> float | None:
    value = row.number(*names)
    if value and value > LARGEST[names]:
        raise InputError(
            f"{row.place}: a {names[0]} of {value:g} is impossible, so give PSA in ng/mL and volume in mL."
        )
    return value if value and value > 0 else None
