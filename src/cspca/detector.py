"""The one path from scans to a prediction. Validation, Grand Challenge, batches and the Python API all take it."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Self

from cspca.candidates import Candidate, argmax_candidates, peak_candidates
from cspca.clinical import Clinical
from cspca.exam import Exam
from cspca.geometry import Box, Region
from cspca.gland import SMALLEST_GLAND_ML, is_cut_off, lacks_adc, scout, segment_gland, window_around
from cspca.hardware import Device, select_device
from cspca.lesions import native_lesions
from cspca.likelihood import LikelihoodKind
from cspca.model.ensemble import Ensemble
from cspca.model.manifest import STARTER_MODEL, Extraction, Manifest, ModelIdentity, read_manifest
from cspca.model.weights import read_weights
from cspca.prediction import Flag, Prediction
from cspca.preprocessing import to_working_grid
from cspca.readers.scans import Scan, ScanSource, label_of, read_exam
from cspca.views import Framing, central_box, grid_centre, network_input
from cspca.working import WorkingExam

UNDETERMINED_LIKELIHOOD = 0.5


@dataclass(frozen=True)
class Detector:
    """A loaded model. Load it once, and predict as many exams as you like."""

    manifest: Manifest
    ensemble: Ensemble
    identity: ModelIdentity

    @classmethod
    def load(
        cls,
        model: str | PathLike[str] | None = None,
        *,
        device: Device | str = Device.AUTO,
        fold: int | None = None,
        full_precision: bool = False,
    ) -> Self:
        """Load a model folder, or the starter model.

        Args:
            model: A folder that holds `model.json`.
            device: "auto", "cpu" or "cuda".
            fold: Use this fold's network alone.
            full_precision: Compute in float32 even where the hardware has a faster precision.

        Raises:
            CspcaError: The folder is incomplete, damaged or from a newer release, or the device is not there.
        """
        folder = STARTER_MODEL if model is None else Path(model)
        manifest = read_manifest(folder)
        members = manifest.members if fold is None else [manifest.member(fold)]
        weights = [read_weights(folder, member) for member in members]
        ensemble = Ensemble(manifest.layers, weights, device=select_device(device), full_precision=full_precision)
        return cls(manifest, ensemble, manifest.identity(member.fold for member in members))

    def predict(
        self, *, t2w: ScanSource, adc: ScanSource, hbv: ScanSource | None = None, clinical: Clinical | None = None
    ) -> Prediction:
        """Detect csPCa in one exam, given as paths or SimpleITK images.

        Args:
            t2w: The axial T2 scan.
            adc: The ADC map, on any grid and in any usual unit.
            hbv: The high b-value scan.
            clinical: PSA values, for the likelihood.

        Raises:
            CspcaError: A scan is unreadable, or is not plausibly what it is given as.
        """
        return self.predict_exam(read_exam(t2w=t2w, adc=adc, hbv=hbv, clinical=clinical)).checked(
            adc=label_of(adc, Scan.ADC)
        )

    def predict_exam(self, exam: Exam) -> Prediction:
        """Detect csPCa in an exam that has been read. Doubts about it come back as flags, never as a refusal."""
        return self.predict_working(to_working_grid(exam), psa_density=exam.clinical.density)

    def predict_working(self, exam: WorkingExam, *, psa_density: float | None = None) -> Prediction:
        """Detect csPCa in an exam that is on the working grid, as those of a prepared data set are."""
        gland, candidates = self._search(exam)
        flags = self._flags(gland, exam)
        findings = Prediction(
            likelihood=UNDETERMINED_LIKELIHOOD,
            likelihood_kind=LikelihoodKind.UNDETERMINED,
            psa_density=None,
            lesions=() if Flag.NO_GLAND in flags else native_lesions(candidates, gland, exam),
            flags=flags,
            model=self.identity,
            geometry=exam.native,
            working_gland=gland,
            working_grid=exam.grid,
        )
        return findings.calibrated(self.manifest.calibration, psa_density)

    def _search(self, exam: WorkingExam) -> tuple[Region, list[Candidate]]:
        """The gland and the lesion candidates, on the working grid."""
        view = self.manifest.view
        window, centre = central_box(exam), grid_centre(exam)
        if view.framing is Framing.GLAND and (rough := scout(exam, view, self.ensemble)).voxels:
            window, centre = window_around(rough, exam), rough.centroid
        probabilities = self.ensemble.probabilities(network_input(exam, view, window, centre=centre))
        gland = segment_gland(probabilities.mean(axis=0))
        if self.manifest.extraction is Extraction.ARGMAX:
            candidates = argmax_candidates(probabilities)
        else:
            candidates = peak_candidates(probabilities, gland) if gland.voxels else []
        placed = [replace(candidate, region=_on_grid(candidate.region, window)) for candidate in candidates]
        return _on_grid(gland, window), placed

    def _flags(self, gland: Region, exam: WorkingExam) -> tuple[Flag, ...]:
        if self.manifest.view.framing is not Framing.GLAND:
            return ()
        if gland.voxels * exam.grid.voxel_ml < SMALLEST_GLAND_ML:
            return (Flag.NO_GLAND,)
        checks = {Flag.GLAND_CUT_OFF: is_cut_off, Flag.ADC_INCOMPLETE: lacks_adc}
        return tuple(flag for flag, applies in checks.items() if applies(gland, exam))


def _on_grid(region: Region, window: Box) -> Region:
    return Region(region.box.shifted(window.start), region.mask)
