"""What the detector found in one exam, on the T2's own grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self

import msgspec
import numpy as np
import SimpleITK as sitk

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical, DensitySource
from cspca.imaging.exam import Exam
from cspca.imaging.flags import ALLOW_DOUBTS
from cspca.imaging.geometry import Geometry, Region
from cspca.imaging.lesion import Lesion
from cspca.imaging.resampling import resample, resample_region, to_image
from cspca.imaging.scans import ChosenInput, Scan
from cspca.model.calibration import LikelihoodKind
from cspca.model.manifest import Manifest, ModelIdentity
from cspca.model.threshold import Threshold
from cspca.pipeline.findings import Findings
from cspca.pipeline.lesions import native_lesions
from cspca.pipeline.measurements import dimensions_mm
from cspca.writers.result import Result

if TYPE_CHECKING:
    from pydicom import Dataset


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The case that an exam was read from: its name, its files or series, and any DICOM instances of the T2."""

    case: str | None = None
    inputs: Mapping[Scan, ChosenInput] = field(default_factory=dict)
    t2w_datasets: Sequence["Dataset"] = ()


@dataclass(frozen=True)
class Refusal:
    """A case of a folder that could not be scored. It answers as an undetermined `Prediction` does."""

    reason: str
    likelihood: ClassVar[None] = None
    lesions: ClassVar[tuple[Lesion, ...]] = ()
    notes: ClassVar[tuple[str, ...]] = ()

    @property
    def flags(self) -> tuple[str, ...]:
        return (self.reason,)


@dataclass(frozen=True, kw_only=True, repr=False)
class Prediction:
    """The result for one exam.

    Attributes:
        likelihood: Of csPCa, from 0 to 1, or None if the exam could not be scored. `flags` then says why.
        likelihood_kind: Whether the likelihood is a probability.
        lesions: Highest score first. They neither overlap nor touch.
        threshold: From which a lesion is `suspicious`.
        psa_density: In ng/mL², if it is known; `psa_density_source` says how.
        age: The patient's, in years, if it was given.
        findings: The networks' output, on the working grid.
        exam: The scans as they were scored. A case of a prepared data set has none.
    """

    likelihood: float | None
    likelihood_kind: LikelihoodKind
    lesions: tuple[Lesion, ...]
    threshold: Threshold | None
    psa_density: float | None
    psa_density_source: DensitySource | None
    age: float | None
    model: ModelIdentity
    findings: Findings
    exam: Exam | None = None
    origin: Origin = field(default_factory=Origin)

    @classmethod
    def of(
        cls,
        findings: Findings,
        manifest: Manifest,
        *,
        model: ModelIdentity,
        clinical: Clinical,
        exam: Exam | None = None,
        origin: Origin | None = None,
    ) -> Self:
        """Score findings with a model's ranking, threshold and calibration."""
        lesions = native_lesions(findings, ranking=manifest.ranking, threshold=manifest.threshold)
        is_measured = manifest.finds_gland and not findings.flags
        density, source = clinical.density_given(
            findings.gland.voxels * findings.grid.voxel_ml if is_measured else None
        )
        likelihood, kind = None, LikelihoodKind.UNDETERMINED
        if findings.is_determined:
            top_score = lesions[0].score if lesions else 0.0
            likelihood = manifest.calibration.likelihood(top_score, density, clinical.age)
            kind = manifest.calibration.kind
        return cls(
            likelihood=likelihood,
            likelihood_kind=kind,
            lesions=lesions,
            threshold=manifest.threshold,
            psa_density=density,
            psa_density_source=source,
            age=clinical.age,
            model=model,
            findings=findings,
            exam=exam,
            origin=origin or Origin(),
        )

    @property
    def top_score(self) -> float:
        return self.lesions[0].score if self.lesions else 0.0

    @property
    def doubts(self) -> tuple[str, ...]:
        """Reasons to think that a scan is not what it was given as."""
        from_reading, sources = (self.exam.doubts, self.exam.sources) if self.exam else ((), {})
        return (*from_reading, *(doubt.sentence(sources.get(doubt.scan)) for doubt in self.findings.doubts))

    @property
    def flags(self) -> tuple[str, ...]:
        """All reasons not to rely on this result, as sentences."""
        return (*(flag.value for flag in self.findings.flags), *self.doubts)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was missing, repaired or moved."""
        return self.exam.notes if self.exam else ()

    def refuse_if_doubted(self) -> None:
        """Raise `InputError` with the first doubt, if there is one."""
        if self.doubts:
            raise InputError(f"{self.doubts[0]} {ALLOW_DOUBTS}")

    @property
    def geometry(self) -> Geometry:
        """The T2's grid."""
        return self.findings.native

    @cached_property
    def gland(self) -> Region:
        return resample_region(self.findings.gland, self.findings.grid, self.geometry)

    @property
    def gland_volume_ml(self) -> float:
        return self.gland.voxels * self.geometry.voxel_ml

    @property
    def gland_dimensions_mm(self) -> tuple[float, ...]:
        """From side to side, front to back, and head to foot."""
        return dimensions_mm(self.findings.gland, self.findings.grid)

    def detection_map(self) -> sitk.Image:
        """The PI-CAI detection map: float32, each lesion's score on a background of 0."""
        scores = np.zeros(self.geometry.shape, dtype=np.float32)
        for lesion in self.lesions:
            scores[lesion.region.box.slices][lesion.region.mask] = lesion.score
        return to_image(scores, self.geometry)

    def gland_mask(self) -> sitk.Image:
        """The whole gland: 8-bit, 1 on a background of 0."""
        return to_image(self.gland.dense(self.geometry.shape), self.geometry)

    def probabilities(self) -> sitk.Image:
        """The networks' mean probability of lesion at each voxel: float32, and 0 where they did not look."""
        findings = self.findings
        window = to_image(findings.probability.astype(np.float32), findings.grid.within(findings.window))
        return to_image(resample(window, self.geometry), self.geometry)

    def to_dict(self) -> dict[str, Any]:
        """What `result.json` would hold, as plain numbers, strings, lists and dicts."""
        result = Result.of(self.origin.case or "exam", self, inputs=self.origin.inputs)
        return msgspec.json.decode(msgspec.json.encode(result))

    def save(self, folder: str | PathLike[str], *, probabilities: bool = False) -> None:
        """Write the files that `cspca predict` writes for a case: maps, report, `result.json`, and any DICOM objects.

        Raises:
            CspcaError: The folder holds another exam's result, or other files that would be replaced.
        """
        from cspca.writers.folder import write_case  # a Grand Challenge job does not wait for the report's libraries

        origin = self.origin
        write_case(
            folder,
            self,
            case=origin.case,
            inputs=origin.inputs,
            t2w_datasets=origin.t2w_datasets,
            probabilities=probabilities,
        )

    def _repr_png_(self) -> bytes | None:
        """The picture that a notebook shows."""
        from cspca.writers.report.picture import picture_png

        return picture_png(self) if self.exam else None

    def __repr__(self) -> str:
        likelihood = "None" if self.likelihood is None else f"{self.likelihood:.2f}"
        suspicious = sum(lesion.suspicious for lesion in self.lesions)
        counts = f"{suspicious} suspicious of {len(self.lesions)} candidates, {len(self.flags)} flags"
        return f"Prediction(likelihood={likelihood}, {counts})"
