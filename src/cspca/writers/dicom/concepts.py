"""The coded concepts that DICOM's own vocabularies lack, and units."""

from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom.sr.coding import Code

SCHEME = "99CSPCA"
SCHEMES = [CodingSchemeIdentificationItem(designator=SCHEME, name="cspca research concepts")]

QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
ANSWER = Code("ANSWER", SCHEME, "Answer")
BASIS = Code("BASIS", SCHEME, "Basis of the threshold")
LIKELIHOOD = Code("LIKELIHOOD", SCHEME, "Case-level csPCa likelihood")
LIKELIHOOD_KIND = Code("KIND", SCHEME, "Kind of likelihood")
WARNING = Code("WARNING", SCHEME, "Warning")
SUSPICIOUS_COUNT = Code("SUSPICIOUS", SCHEME, "Number of suspicious lesions")
PSA_DENSITY = Code("PSAD", SCHEME, "PSA density")
SCORE = Code("SCORE", SCHEME, "Lesion score")
PLACE = Code("PLACE", SCHEME, "Place in the gland")
AXIAL_DIAMETER = Code("AXIAL_DIAMETER", SCHEME, "Longest axial diameter")
CENTROID = tuple(Code(f"CENTROID_{axis}", SCHEME, f"Centroid {axis} in patient space") for axis in "XYZ")
LOWEST_ADC = Code("LOWEST_ADC", SCHEME, "ADC of the darkest quarter")

NO_UNITS = Code("1", "UCUM", "no units")
MILLIMETRE = Code("mm", "UCUM", "mm")
MILLILITRE = Code("mL", "UCUM", "mL")
DENSITY_UNIT = Code("ng/mL2", "UCUM", "ng/mL2")
ADC_UNIT = Code("um2/s", "UCUM", "um2/s")
"""The same as 10⁻⁶ mm²/s."""
