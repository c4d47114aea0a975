"""The coded concepts that DICOM's own vocabularies lack, and units."""

from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom.sr.coding import Code

SCHEME = "99CSPCA"
SCHEMES = [CodingSchemeIdentificationItem(designator=SCHEME, name="cspca research concepts")]

LIKELIHOOD = Code("LIKELIHOOD", SCHEME, "Case-level csPCa likelihood")
LIKELIHOOD_KIND = Code("KIND", SCHEME, "Kind of likelihood")
WARNING = Code("WARNING", SCHEME, "Warning")
LESION_COUNT = Code("LESIONS", SCHEME, "Number of lesion candidates")
SCORE = Code("SCORE", SCHEME, "Lesion score")
DISAGREEMENT = Code("DISAGREEMENT", SCHEME, "Standard deviation of the score over the folds")
POSITION = tuple(Code(f"CENTROID_{axis}", SCHEME, f"Centroid {axis} in patient space") for axis in "XYZ")
LONGEST_DIAMETER = Code("DIAMETER", SCHEME, "Longest diameter in any direction")

NO_UNITS = Code("1", "UCUM", "no units")
MILLIMETRE = Code("mm", "UCUM", "mm")
MILLILITRE = Code("mL", "UCUM", "mL")
ADC_UNIT = Code("um2/s", "UCUM", "um2/s")
"""The same as 10⁻⁶ mm²/s."""
