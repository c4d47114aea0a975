"""A result in a radiologist's words, rounded to what the scans can show. The picture and the pages share them."""

from cspca.imaging.clinical import DensitySource
from cspca.imaging.sectors import Level, Sector, Zone
from cspca.model.threshold import Threshold
from cspca.writers.result import LesionResult, Result

LEVELS = {Level.BASE: "base", Level.MID: "midgland", Level.APEX: "apex"}
ZONES = {Zone.PERIPHERAL: "peripheral zone", Zone.TRANSITION: "transition zone"}
OWN_ZONES = {Sector.CENTRAL_ZONE: "central zone", Sector.ANTERIOR_STROMA: "anterior fibromuscular stroma"}
DENSITY_SOURCES = {
    DensitySource.GIVEN: "as given",
    DensitySource.GIVEN_VOLUME: "from the given PSA and the given volume",
    DensitySource.MEASURED_VOLUME: "from the given PSA and the volume measured here",
}


def counted(count: int, noun: str) -> str:
    """Such as "1 case" or "2 cases"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def answer(result: Result) -> str:
    """What was found, in a few words."""
    count = len(result.suspicious_lesions)
    if not result.is_determined:
        return "No result"
    if result.threshold is None:
        return counted(count, "lesion candidate") if count else "No lesion candidate"
    return counted(count, "suspicious lesion") if count else "No candidate reaches the threshold"


def basis(threshold: Threshold | None) -> str:
    """How far the answer can be trusted."""
    if threshold is None:
        return "This model has no threshold, so every candidate is listed, however faint."
    evidence = threshold.evidence
    if evidence is None:
        return f"The threshold of {threshold.score:.3g} was set for this run, and its sensitivity is not known."
    detected = _share(evidence.detected, evidence.positives, "with csPCa", "sensitivity")
    cleared = _share(evidence.cleared, evidence.negatives, "without", "specificity")
    return f"On {evidence.cases}, the threshold of {threshold.score:.2f} detected {detected} and cleared {cleared}."


def _share(count: int, total: int, group: str, rate: str) -> str:
    return f"{count} of {total} {group}" + (f" ({rate} {count / total:.0%})" if total else "")


def score(lesion: LesionResult, threshold: Threshold | None) -> str:
    """Two decimals, which never make a faint candidate seem to reach the threshold."""
    text = f"{lesion.score:.2f}"
    if threshold and not lesion.suspicious and text == f"{threshold.score:.2f}":
        return f"just under {text}"
    return text


def zone(lesion: LesionResult) -> str:
    if lesion.sector in OWN_ZONES:
        return OWN_ZONES[lesion.sector]
    return ZONES[lesion.zone] if lesion.zone else ""


def level(lesion: LesionResult) -> str:
    return LEVELS[lesion.level] if lesion.level else ""


def place(lesion: LesionResult) -> str:
    """Such as "left midgland, peripheral zone (PZpl)"."""
    where = f"{lesion.side} {level(lesion)}".strip()
    return f"{where}, {zone(lesion)} ({lesion.sector})" if lesion.sector else where


def diameter(lesion: LesionResult) -> str:
    return f"{lesion.axial_diameter_mm or lesion.longest_diameter_mm:.0f} mm"


def volume(lesion: LesionResult) -> str:
    return f"{lesion.volume_ml:.1f} mL" if lesion.volume_ml >= 0.05 else "under 0.1 mL"


def lowest_adc(lesion: LesionResult) -> str:
    """In 10⁻⁶ mm²/s."""
    return f"{round(lesion.lowest_adc, -1):.0f}" if lesion.lowest_adc else "not measured"


def gland_size(result: Result) -> str:
    return " \N{MULTIPLICATION SIGN} ".join(f"{length:.0f}" for length in result.gland_dimensions_mm or ()) + " mm"


def density_source(result: Result) -> str:
    return DENSITY_SOURCES[result.psa_density_source] if result.psa_density_source else ""
