"""The one path from scans to a prediction. Validation, Grand Challenge, batches and the Python API all take it."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

import torch
from msgspec.structs import replace

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.imaging.exam import Exam
from cspca.imaging.working import WorkingExam
from cspca.model.ensemble import Ensemble
from cspca.model.manifest import Manifest, ModelIdentity, model_folder, read_manifest
from cspca.model.threshold import Threshold
from cspca.model.weights import read_weights
from cspca.pipeline.alignment import aligned
from cspca.pipeline.findings import Findings
from cspca.pipeline.grid import to_working_grid
from cspca.pipeline.search import search
from cspca.prediction import Origin, Prediction, Refusal
from cspca.readers.scans import ScanSource, read_exam
from cspca.system.hardware import Device, select_device

if TYPE_CHECKING:
    from cspca.readers.cases import CaseSource


@dataclass(frozen=True, repr=False)
class Detector:
    """A loaded model. Load it once, and predict as many exams as you like."""

    manifest: Manifest
    ensembles: tuple[Ensemble, ...]
    identity: ModelIdentity

    @classmethod
    def load(
        cls,
        model: str | PathLike[str] | None = None,
        *,
        device: Device | str = Device.AUTO,
        fold: int | None = None,
        full_precision: bool = False,
        threshold: float | None = None,
    ) -> Self:
        """Load a model folder, or the starter model.

        Args:
            model: A folder that holds `model.json`, or "starter".
            device: "auto", "cpu" or "cuda".
            fold: Use this fold's network alone.
            full_precision: Compute in float32 even where the hardware has a faster precision.
            threshold: The score from which a lesion is suspicious, in place of the model's own.

        Raises:
            CspcaError: The folder is incomplete, damaged or from a newer release, or the device is not there.
        """
        folder = model_folder(None if model is None else _path(model, "model"))
        manifest = read_manifest(folder)
        members = manifest.members if fold is None else [manifest.member(fold)]
        weights = {member.fold: read_weights(folder, member) for member in members}
        loaded = cls.of(manifest, weights, device=select_device(device), full_precision=full_precision)
        if threshold is None:
            return loaded
        if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise InputError(f"The threshold is {threshold!r}, but it is a score: give a number from 0 to 1.")
        return cls(replace(manifest, threshold=Threshold(score=float(threshold))), loaded.ensembles, loaded.identity)

    @classmethod
    def of(
        cls,
        manifest: Manifest,
        weights: Mapping[int, Mapping[str, torch.Tensor]],
        *,
        device: torch.device,
        full_precision: bool = False,
    ) -> Self:
        """A detector from weights that are in memory, by fold."""
        ensembles = []
        for number, graph in enumerate(manifest.graphs):
            members = [tensors for fold, tensors in weights.items() if manifest.member(fold).graph == number]
            if members:
                ensembles.append(Ensemble(graph, members, device=device, full_precision=full_precision))
        return cls(manifest, tuple(ensembles), manifest.identity(weights))

    @property
    def device(self) -> torch.device:
        return self.ensembles[0].device

    @property
    def precision(self) -> torch.dtype:
        return self.ensembles[0].precision

    def predict(
        self,
        *,
        t2w: ScanSource,
        adc: ScanSource,
        hbv: ScanSource | None = None,
        clinical: Clinical | None = None,
        allow_doubts: bool = False,
    ) -> Prediction:
        """Detect csPCa in one exam, given as paths or SimpleITK images.

        Args:
            t2w: The axial T2 scan.
            adc: The ADC map, on any grid and in any usual unit.
            hbv: The high b-value scan.
            clinical: PSA values and age, for the likelihood.
            allow_doubts: Score scans that do not look like what they are given as, and flag the result.

        Raises:
            CspcaError: A scan is unreadable, or is not plausibly what it is given as.
        """
        exam = read_exam(t2w=t2w, adc=adc, hbv=hbv, clinical=clinical, allow_doubts=allow_doubts)
        prediction = self.predict_exam(exam)
        if not allow_doubts:
            prediction.refuse_if_doubted()
        return prediction

    def predict_folder(
        self,
        source: str | PathLike[str],
        *,
        clinical: str | PathLike[str] | None = None,
        series: str | PathLike[str] | None = None,
        allow_doubts: bool = False,
    ) -> dict[str, Prediction | Refusal]:
        """Detect csPCa in every case of an input of `cspca predict`, and give the results by case name.

        A case that cannot be scored gives a `Refusal`. Each prediction keeps its scans in memory.

        Args:
            source: A folder or zip of DICOM or volumes, one T2 file, or a manifest.
            clinical: A table of PSA values.
            series: A table of the DICOM series to use.
            allow_doubts: As for `predict`.

        Raises:
            CspcaError: There is no case at all, or a table cannot be used.
        """
        from cspca.readers.discovery.search import find_cases  # a Grand Challenge job does not wait for this import

        cases = find_cases(
            _path(source, "source"),
            clinical=None if clinical is None else _path(clinical, "clinical"),
            series=None if series is None else _path(series, "series"),
        )
        return {case.name: self._predict_case(case, allow_doubts=allow_doubts) for case in cases}

    def _predict_case(self, case: "CaseSource", *, allow_doubts: bool) -> Prediction | Refusal:
        try:
            read = case.read(allow_doubts=allow_doubts)
            origin = Origin(case=case.name, inputs=case.choices, t2w_datasets=read.t2w_datasets)
            prediction = self.predict_exam(read.exam, origin=origin)
            if not allow_doubts:
                prediction.refuse_if_doubted()
        except InputError as error:
            return Refusal(str(error))
        return prediction

    def predict_exam(self, exam: Exam, *, origin: Origin | None = None) -> Prediction:
        """Detect csPCa in an exam that has been read. Doubts about it come back as flags, never as a refusal."""
        exam = aligned(exam)
        findings = self.find(to_working_grid(exam, self.manifest.spacing))
        return Prediction.of(
            findings, self.manifest, model=self.identity, clinical=exam.clinical, exam=exam, origin=origin
        )

    def predict_working(
        self, working: WorkingExam, *, clinical: Clinical | None = None, exam: Exam | None = None
    ) -> Prediction:
        """Detect csPCa in an exam that is on the model's working grid. `exam` is what it was made from, if at hand."""
        findings = self.find(working)
        return Prediction.of(findings, self.manifest, model=self.identity, clinical=clinical or Clinical(), exam=exam)

    def find(self, working: WorkingExam) -> Findings:
        """Run the networks on an exam that is on the model's working grid."""
        if working.grid.spacing != self.manifest.spacing:
            raise ValueError(f"The exam's spacing is {working.grid.spacing}, and the model's {self.manifest.spacing}.")
        return search(working, self.ensembles, self.manifest.extraction, self.manifest.candidates)

    def __repr__(self) -> str:
        return f"Detector({self.identity}, on {self.device})"


def _path(value: object, name: str) -> Path:
    if not isinstance(value, str | PathLike):
        raise InputError(f"{name} is a {type(value).__name__}: give a path, as a string or a Path.")
    return Path(value).expanduser()
