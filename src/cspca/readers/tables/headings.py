"""Which columns hold clinical values, and in what unit.

A heading must be understood whole, brackets included: `PSA (ng/L)` is converted, and `PSA (free)` is not the PSA.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from cspca.readers.tables.table import Column, Table, column_name, letters_of

CONCENTRATIONS = {
    **dict.fromkeys(("ngml", "ngcc", "μgl", "ugl", "mcgl", "microgl"), 1.0),
    **dict.fromkeys(("ngl", "pgml"), 0.001),
    "ngdl": 0.01,
    **dict.fromkeys(("mgl", "μgml", "ugml"), 1000.0),
}
"""Each unit's letters, and what turns it into ng/mL."""
MILLILITRES = ("ml", "cc", "ccm", "cm3")
VOLUMES = {**dict.fromkeys((*MILLILITRES, "g"), 1.0), "mm3": 0.001, "l": 1000.0}
DENSITIES = {unit + per: factor for unit, factor in CONCENTRATIONS.items() for per in ("", "2", "g", *MILLILITRES)}
AGES = {**dict.fromkeys(("y", "yr", "yrs", "year", "years"), 1.0), "months": 1 / 12}
QUALIFIERS = "(?:total|serum|report|reported|level|value|baseline|prebiopsy|at|on|in|mri|mr|scan|exam|trus)*"
"""Words that leave a quantity what it is."""


@dataclass(frozen=True)
class Headings:
    """What one quantity is called. `vague` is a name that counts only where the table has no clearer one."""

    names: tuple[str, ...]
    units: Mapping[str, float]
    vague: str = ""

    def factors(self, table: Table) -> dict[Column, float]:
        """The table's columns of this quantity, each with the factor of its unit."""
        amounts = [column for column in table.columns if "%" not in column.heading]
        matches = {column: self._pattern.fullmatch(letters_of(column.heading)) for column in amounts}
        found = {column: match for column, match in matches.items() if match}
        clear = {column: match for column, match in found.items() if match["name"] != self.vague}
        return {column: self.units.get(match["unit"], 1.0) for column, match in (clear or found).items()}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        names, units = "|".join(self.names), "|".join(self.units)
        return re.compile(f"{QUALIFIERS}(?P<name>{names}){QUALIFIERS}(?P<unit>{units})?{QUALIFIERS}")


GLAND_VOLUME = ("prostatevolume", "prostatevol", "prostaticvolume", "prostatesize", "volumeprostate", "volumegland")
HEADINGS = {
    "psa": Headings(("psa", "tpsa", "prostatespecificantigen"), CONCENTRATIONS),
    "psa_density": Headings(("psad", "psadensity"), DENSITIES),
    "prostate_volume": Headings((*GLAND_VOLUME, "glandvolume", "prostateglandvolume", "volume"), VOLUMES, "volume"),
    "age": Headings(("age", "patientage", "patientsage"), AGES),
}
"""By their field in `Clinical`."""


@lru_cache(maxsize=4)
def clinical_columns(table: Table) -> dict[str, dict[Column, float]]:
    """For each field of `Clinical`, the columns that hold it and the factors of their units."""
    return {field: headings.factors(table) for field, headings in HEADINGS.items()}


def unclear_headings(table: Table) -> list[str]:
    """The headings that name a quantity which no column gives, but whose brackets say something else or unknown."""
    missing = [HEADINGS[field] for field, columns in clinical_columns(table).items() if not columns]
    return [column.heading for column in table.columns if any(column_name(column.heading) in h.names for h in missing)]
