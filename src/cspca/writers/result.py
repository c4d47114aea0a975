"""`result.json`: one case's findings, and how they came about. Reading it needs neither torch nor SimpleITK."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

from msgspec import Struct

from cspca import __version__
from cspca.likelihood import LikelihoodKind
from cspca.model.manifest import ModelIdentity
from cspca.storage import read_versioned

if TYPE_CHECKING:
    from cspca.prediction import Lesion, Prediction

FORMAT_VERSION = 1
RESULT_NAME = "result.json"
DISCLAIMER = "Research output, not a medical device. Not for diagnosis."


class LesionResult(Struct, frozen=True, kw_only=True):
    """A `Lesion` without its voxels. `number` is 1 for the highest score, as in the picture and the DICOM objects."""

    number: int
    score: float
    disagreement: float
    volume_ml: float
    longest_diameter_mm: float
    mean_adc: float
    side: str
    position_mm: tuple[float, ...]

    @classmethod
    def of(cls, lesion: "Lesion", number: int) -> Self:
        return cls(
            number=number,
            score=lesion.score,
            disagreement=round(lesion.disagreement, 4),
            volume_ml=round(lesion.volume_ml, 4),
            longest_diameter_mm=round(lesion.longest_diameter_mm, 1),
            mean_adc=round(lesion.mean_adc, 1),
            side=lesion.side.value,
            position_mm=tuple(round(coordinate, 2) for coordinate in lesion.position_mm),
        )


class ChosenInput(Struct, frozen=True, kw_only=True):
    """The file or series that served as one scan, why, and what else could have."""

    source: str
    reason: str
    alternatives: tuple[str, ...] = ()


class Result(Struct, frozen=True, kw_only=True):
    """The content of `result.json`.

    Attributes:
        flags: Reasons not to rely on this result, as sentences.
        psa_density: The PSA density that went into the likelihood, if one did.
        inputs: By scan: "t2w", "adc" and "hbv".
        adc_factor: What the ADC file's values were multiplied by to get 10⁻⁶ mm²/s.
        notes: What was missing or repaired while reading.
        fingerprint: Changes with the inputs, the clinical values, the model and the release. A rerun compares it.
        files: The files that were written beside this one.
    """

    format_version: int = FORMAT_VERSION
    case: str
    likelihood: float
    likelihood_kind: LikelihoodKind
    flags: tuple[str, ...]
    lesions: tuple[LesionResult, ...]
    gland_volume_ml: float
    psa_density: float | None
    inputs: dict[str, ChosenInput] = {}
    adc_factor: float | None = None
    notes: tuple[str, ...] = ()
    model: ModelIdentity
    software: str = f"cspca {__version__}"
    disclaimer: str = DISCLAIMER
    fingerprint: str | None = None
    files: tuple[str, ...] = ()

    @classmethod
    def of(cls, case: str, prediction: "Prediction") -> Self:
        """The findings alone, with nothing about the files that they came from."""
        return cls(
            case=case,
            likelihood=prediction.likelihood,
            likelihood_kind=prediction.likelihood_kind,
            flags=tuple(flag.value for flag in prediction.flags),
            lesions=tuple(LesionResult.of(lesion, number) for number, lesion in enumerate(prediction.lesions, 1)),
            gland_volume_ml=round(prediction.gland_volume_ml, 2),
            psa_density=prediction.psa_density,
            model=prediction.model,
        )

    @property
    def is_determined(self) -> bool:
        """Whether the likelihood and the number of lesions say anything about the patient."""
        return self.likelihood_kind is not LikelihoodKind.UNDETERMINED


def read_result(path: Path) -> Result:
    return read_versioned(path, Result, newest=FORMAT_VERSION)
