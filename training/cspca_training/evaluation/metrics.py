"""From evaluated cases to the metrics of a whole set. A metric that the cases leave undefined is None."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from statistics import fmean

from msgspec import Struct

from cspca.imaging.geometry import Floats
from cspca_training.dataset import Annotation
from cspca_training.evaluation.gland import GlandAgreement
from cspca_training.evaluation.lesion_metrics import Curve, LesionMetrics
from cspca_training.evaluation.matching import Match, picai_eval


class Metric(StrEnum):
    """The properties of `Metrics`, by their names there and in `metrics.json`."""

    AUROC = "auroc"
    AP = "ap"
    SCORE = "score"
    SENSITIVITY_AT_1FP = "sensitivity_at_1fp"
    MAX_SENSITIVITY = "max_sensitivity"
    FP_PER_PATIENT = "fp_per_patient"
    GLAND_DICE = "gland_dice"
    GLAND_HAUSDORFF_MM = "gland_hausdorff_mm"
    GLAND_SURFACE_DISTANCE_MM = "gland_surface_distance_mm"
    TOUCH_SENSITIVITY_AT_1FP = "touch_sensitivity_at_1fp"
    TOUCH_AP = "touch_ap"
    TOUCH_SCORE = "touch_score"

    @property
    def label(self) -> str:
        return _LABELS[self]


_LABELS = {
    Metric.AUROC: "AUROC",
    Metric.AP: "AP",
    Metric.SCORE: "PI-CAI score",
    Metric.SENSITIVITY_AT_1FP: "Sensitivity at 1 FP",
    Metric.MAX_SENSITIVITY: "Maximum sensitivity",
    Metric.FP_PER_PATIENT: "FP per patient",
    Metric.GLAND_DICE: "Gland Dice",
    Metric.GLAND_HAUSDORFF_MM: "Gland 95 % Hausdorff, mm",
    Metric.GLAND_SURFACE_DISTANCE_MM: "Gland surface gap, mm",
    Metric.TOUCH_SENSITIVITY_AT_1FP: "Scribbles found at 1 FP",
    Metric.TOUCH_AP: "AP on scribbles",
    Metric.TOUCH_SCORE: "Score on scribbles",
}
MASK_METRICS = (Metric.AP, Metric.SCORE, Metric.SENSITIVITY_AT_1FP, Metric.MAX_SENSITIVITY, Metric.FP_PER_PATIENT)
GLAND_METRICS = (Metric.GLAND_DICE, Metric.GLAND_HAUSDORFF_MM, Metric.GLAND_SURFACE_DISTANCE_MM)
TOUCH_METRICS = (Metric.TOUCH_SENSITIVITY_AT_1FP, Metric.TOUCH_AP, Metric.TOUCH_SCORE)


class EvaluatedCase(Struct, frozen=True, kw_only=True):
    """All that the metrics need of one case.

    Attributes:
        matches: By IoU, or by touch where the annotation is scribbles. None if the truth is a diagnosis alone.
    """

    name: str
    patient: str
    annotation: Annotation
    likelihood: float
    matches: tuple[Match, ...] | None = None
    gland: GlandAgreement | None = None

    @property
    def positive(self) -> bool:
        return self.annotation is not Annotation.NEGATIVE

    def is_judged_with(self, annotation: Annotation) -> bool:
        """Whether its candidates count in the lesion-level metrics of the cases that have this annotation."""
        return self.matches is not None and self.annotation in (annotation, Annotation.NEGATIVE)

    @property
    def hits(self) -> int:
        return sum(match.lesion and match.score > 0 for match in self.matches or ())


class Counts(Struct, frozen=True, kw_only=True):
    """What the rates rest on. `lesion_level_cases` are those with a whole mask, which is empty in a negative case."""

    cases: int
    patients: int
    positive_cases: int
    lesion_level_cases: int
    lesions: int
    hits: int
    hits_at_1fp: int
    false_positives: int
    gland_cases: int


@dataclass(frozen=True, repr=False)
class Metrics:
    """The metrics of a set of cases.

    AUROC uses every case. `overlaps` judges the candidates of cases with masks by IoU, and `touches` those of cases
    with scribbles by whether they touch one. Negative cases count in both.
    """

    cases: Sequence[EvaluatedCase]

    def __getitem__(self, metric: Metric) -> float | None:
        return getattr(self, metric)

    def __repr__(self) -> str:
        values = (f"{metric}={self[metric]:.3f}" for metric in self.defined)
        return f"Metrics({', '.join([f'{len(self.cases)} cases', *values])})"

    def count(self, annotation: Annotation) -> int:
        return sum(case.annotation is annotation for case in self.cases)

    @property
    def is_mostly_scribbled(self) -> bool:
        return self.count(Annotation.SCRIBBLES) > self.count(Annotation.MASK)

    @property
    def defined(self) -> list[Metric]:
        """The metrics that have a value, in the order in which to show them."""
        order = [*TOUCH_METRICS, *Metric] if self.is_mostly_scribbled else list(Metric)
        return [metric for metric in dict.fromkeys(order) if self[metric] is not None]

    @cached_property
    def overlaps(self) -> LesionMetrics:
        return self._lesion_metrics(Annotation.MASK)

    @cached_property
    def touches(self) -> LesionMetrics:
        return self._lesion_metrics(Annotation.SCRIBBLES) if self.count(Annotation.SCRIBBLES) else LesionMetrics([])

    def _lesion_metrics(self, annotation: Annotation) -> LesionMetrics:
        return LesionMetrics([case.matches or () for case in self.cases if case.is_judged_with(annotation)])

    @cached_property
    def _roc(self) -> dict[str, Floats] | None:
        targets = {number: int(case.positive) for number, case in enumerate(self.cases)}
        if len(set(targets.values())) < 2:
            return None
        likelihoods = {number: case.likelihood for number, case in enumerate(self.cases)}
        return picai_eval.Metrics(dict.fromkeys(targets, ()), targets, likelihoods, sort=False).calculate_ROC()

    @property
    def roc(self) -> Curve | None:
        """The true (y) against the false (x) positive rate of cases."""
        return None if self._roc is None else Curve(self._roc["FPR"], self._roc["TPR"])

    @property
    def auroc(self) -> float | None:
        return None if self._roc is None else float(self._roc["AUROC"])

    @property
    def ap(self) -> float | None:
        return self.overlaps.ap

    @property
    def score(self) -> float | None:
        """The mean of AUROC and AP, which PI-CAI ranks by."""
        return None if self.auroc is None or self.ap is None else (self.auroc + self.ap) / 2

    @property
    def sensitivity_at_1fp(self) -> float | None:
        return self.overlaps.sensitivity(self.overlaps.hits_at_1fp)

    @property
    def max_sensitivity(self) -> float | None:
        return self.overlaps.sensitivity(self.overlaps.hits)

    @property
    def fp_per_patient(self) -> float | None:
        """False positives an exam, which is what PI-CAI and the paper call a patient."""
        return self.overlaps.false_positives / len(self.overlaps.by_case) if self.overlaps.by_case else None

    @property
    def touch_sensitivity_at_1fp(self) -> float | None:
        return self.touches.sensitivity(self.touches.hits_at_1fp)

    @property
    def touch_ap(self) -> float | None:
        return self.touches.ap

    @property
    def touch_score(self) -> float | None:
        """The mean of AUROC and the AP on scribbles."""
        return None if self.auroc is None or self.touch_ap is None else (self.auroc + self.touch_ap) / 2

    @property
    def headline(self) -> float | None:
        """The one number to choose a model by: the PI-CAI score, or its like where most lesions are scribbled."""
        return self.touch_score if self.is_mostly_scribbled else self.score

    @cached_property
    def _glands(self) -> list[GlandAgreement]:
        return [case.gland for case in self.cases if case.gland]

    @property
    def gland_dice(self) -> float | None:
        return _mean(gland.dice for gland in self._glands)

    @property
    def gland_hausdorff_mm(self) -> float | None:
        return _mean(gland.hausdorff_mm for gland in self._glands)

    @property
    def gland_surface_distance_mm(self) -> float | None:
        return _mean(gland.surface_distance_mm for gland in self._glands)

    @property
    def counts(self) -> Counts:
        return Counts(
            cases=len(self.cases),
            patients=len({case.patient for case in self.cases}),
            positive_cases=sum(case.positive for case in self.cases),
            lesion_level_cases=len(self.overlaps.by_case),
            lesions=self.overlaps.lesions,
            hits=self.overlaps.hits,
            hits_at_1fp=self.overlaps.hits_at_1fp,
            false_positives=self.overlaps.false_positives,
            gland_cases=len(self._glands),
        )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
