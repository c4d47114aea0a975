"""`result.json`: one case's findings, and how they came about. Reading it needs neither torch nor SimpleITK."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec import Struct

from cspca import __version__
from cspca.imaging.clinical import DensitySource
from cspca.imaging.scans import ChosenInput, Scan
from cspca.imaging.sectors import Level, Sector, Side, Zone
from cspca.model.calibration import LikelihoodKind
from cspca.model.manifest import ModelIdentity
from cspca.model.threshold import Threshold
from cspca.system.storage import read_versioned

if TYPE_CHECKING:
    from cspca.imaging.lesion import Lesion
    from cspca.prediction import Prediction

FORMAT_VERSION = 2
RESULT_NAME = "result.json"
DISCLAIMER = "Research output, not a medical device. Not for diagnosis."


class LesionResult(Struct, frozen=True, kw_only=True):
    """A `Lesion` without its voxels. `number` is 1 for the highest score, as in the picture and the DICOM objects.

    The fields with defaults are those that a result of format 1 lacks.
    """

    number: int
    score: float
    disagreement: float
    volume_ml: float
    longest_diameter_mm: float
    mean_adc: float
    side: Side
    position_mm: tuple[float, ...]
    suspicious: bool = True
    axial_diameter_mm: float | None = None
    lowest_adc: float | None = None
    level: Level | None = None
    zone: Zone | None = None
    sector: Sector | None = None

    @classmethod
    def of(cls, lesion: "Lesion", number: int) -> Self:
        return cls(
            number=number,
            score=lesion.score,
            disagreement=round(lesion.disagreement, 4),
            volume_ml=round(lesion.volume_ml, 4),
            longest_diameter_mm=round(lesion.longest_diameter_mm, 1),
            mean_adc=round(lesion.mean_adc, 1),
            side=lesion.side,
            position_mm=tuple(round(coordinate, 2) for coordinate in lesion.position_mm),
            suspicious=lesion.suspicious,
            axial_diameter_mm=round(lesion.axial_diameter_mm, 1),
            lowest_adc=round(lesion.lowest_adc, 1),
            level=lesion.level,
            zone=lesion.zone,
            sector=lesion.sector,
        )


class Result(Struct, frozen=True, kw_only=True):
    """The content of `result.json`.

    Attributes:
        likelihood: None if the exam could not be scored.
        flags: Reasons not to rely on this result, as sentences.
        gland_dimensions_mm: From side to side, front to back, and head to foot.
        psa_density: In ng/mL², if it is known.
        diffusion_shift_mm: How far the diffusion scans were moved to line up with the T2, if they were.
        voxel_hash: Of the T2's voxel values, by which a model knows the exams that it trained on.
        trained_on: Whether the model trained on this exam, or None if that is not known.
        inputs: By scan: "t2w", "adc" and "hbv".
        adc_factor: What the ADC file's values were multiplied by to get 10⁻⁶ mm²/s.
        notes: What was missing or repaired while reading.
        fingerprint: Changes with the inputs, the clinical values, the model and the release. A rerun compares it.
        files: The files that were written beside this one.
    """

    format_version: int = FORMAT_VERSION
    case: str
    likelihood: float | None
    likelihood_kind: LikelihoodKind
    flags: tuple[str, ...]
    lesions: tuple[LesionResult, ...]
    threshold: Threshold | None = None
    gland_volume_ml: float
    gland_dimensions_mm: tuple[float, ...] | None = None
    psa_density: float | None
    psa_density_source: DensitySource | None = None
    age: float | None = None
    inputs: dict[Scan, ChosenInput] = {}
    adc_factor: float | None = None
    diffusion_shift_mm: tuple[float, ...] | None = None
    notes: tuple[str, ...] = ()
    voxel_hash: str | None = None
    trained_on: bool | None = None
    model: ModelIdentity
    software: str = f"cspca {__version__}"
    disclaimer: str = DISCLAIMER
    fingerprint: str | None = None
    files: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        case: str,
        prediction: "Prediction",
        *,
        inputs: Mapping[Scan, ChosenInput] | None = None,
        fingerprint: str | None = None,
        trained_on: bool | None = None,
        files: Iterable[str] = (),
    ) -> Self:
        exam = prediction.exam
        return cls(
            case=case,
            likelihood=prediction.likelihood,
            likelihood_kind=prediction.likelihood_kind,
            flags=prediction.flags,
            lesions=tuple(LesionResult.of(lesion, number) for number, lesion in enumerate(prediction.lesions, 1)),
            gland_volume_ml=round(prediction.gland_volume_ml, 2),
            gland_dimensions_mm=prediction.gland_dimensions_mm,
            threshold=prediction.threshold,
            psa_density=prediction.psa_density,
            psa_density_source=prediction.psa_density_source,
            age=prediction.age,
            inputs=dict(inputs or {}),
            adc_factor=exam.adc_factor if exam else None,
            diffusion_shift_mm=exam.diffusion_shift_mm if exam else None,
            notes=prediction.notes,
            voxel_hash=prediction.findings.voxel_hash,
            trained_on=trained_on,
            fingerprint=fingerprint,
            files=tuple(files),
            model=prediction.model,
        )

    @property
    def is_determined(self) -> bool:
        """Whether the likelihood and the number of lesions say anything about the patient."""
        return self.likelihood_kind is not LikelihoodKind.UNDETERMINED

    @property
    def top_score(self) -> float:
        return self.lesions[0].score if self.lesions else 0.0

    @property
    def suspicious_lesions(self) -> tuple[LesionResult, ...]:
        """The candidates that reach the threshold. They are the first of `lesions`."""
        return tuple(lesion for lesion in self.lesions if lesion.suspicious)


def read_result(path: str | PathLike[str]) -> Result:
    """Read a `result.json` of this or an earlier release."""
    return read_versioned(Path(path), Result, newest=FORMAT_VERSION, migrations={1: _from_format_1})


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 gave an undetermined exam the likelihood 0.5."""
    return fields | {"likelihood": None} if fields.get("likelihood_kind") == LikelihoodKind.UNDETERMINED else fields
