"""From scored cases to the figures of a whole set. A figure that the cases leave undefined is None."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from statistics import fmean

from msgspec import Struct

from cspca.imaging.geometry import Floats
from cspca_training.dataset import Annotation
from cspca_training.evaluation.lesion_scores import Curve, LesionScores
from cspca_training.evaluation.matching import Match, picai_eval


class Metric(StrEnum):
    """The figures of `Scores`, by their names there and in `metrics.json`."""

    AUROC = "auroc"
    AP = "ap"
    SCORE = "score"
    SENSITIVITY_AT_1FP = "sensitivity_at_1fp"
    MAX_SENSITIVITY = "max_sensitivity"
    FP_PER_PATIENT = "fp_per_patient"
    GLAND_DICE = "gland_dice"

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
}


class CaseScore(Struct, frozen=True, kw_only=True):
    """All that the figures need of one case. Where the annotation is scribbles, `matches` are touches."""

    name: str
    patient: str
    annotation: Annotation
    likelihood: float
    matches: tuple[Match, ...]
    gland_dice: float | None = None

    @property
    def positive(self) -> bool:
        return self.annotation is not Annotation.NEGATIVE

    @property
    def hits(self) -> int:
        return sum(match.lesion and match.score > 0 for match in self.matches)


class Counts(Struct, frozen=True, kw_only=True):
    """What the rates rest on. `lesion_level_cases` leaves out the cases that have only scribbles."""

    cases: int
    patients: int
    positive_cases: int
    lesion_level_cases: int
    lesions: int
    hits: int
    hits_at_1fp: int
    false_positives: int
    gland_cases: int


@dataclass(frozen=True)
class Scores:
    """The figures of a set of cases. A case may be in it more than once, as in a bootstrap sample.

    AUROC uses every case. The lesion-level figures rest on IoU, so they leave out the cases that have only scribbles,
    which `touches` scores instead.
    """

    cases: Sequence[CaseScore]

    def __getitem__(self, metric: Metric) -> float | None:
        return getattr(self, metric)

    @cached_property
    def overlaps(self) -> LesionScores:
        return LesionScores([case.matches for case in self.cases if case.annotation is not Annotation.SCRIBBLES])

    @cached_property
    def touches(self) -> LesionScores:
        return LesionScores([case.matches for case in self.cases if case.annotation is not Annotation.MASK])

    @cached_property
    def _roc(self) -> dict[str, Floats] | None:
        targets = {number: int(case.positive) for number, case in enumerate(self.cases)}
        if len(set(targets.values())) < 2:
            return None
        likelihoods = {number: case.likelihood for number, case in enumerate(self.cases)}
        metrics = picai_eval.Metrics(dict.fromkeys(targets, ()), targets, likelihoods, sort=False)
        return metrics.calculate_ROC()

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
        """What PI-CAI ranks by."""
        return None if self.auroc is None or self.ap is None else (self.auroc + self.ap) / 2

    @property
    def sensitivity_at_1fp(self) -> float | None:
        return self.overlaps.share(self.overlaps.hits_at_1fp)

    @property
    def max_sensitivity(self) -> float | None:
        return self.overlaps.share(self.overlaps.hits)

    @property
    def fp_per_patient(self) -> float | None:
        """False positives an exam, which is what PI-CAI and the paper call a patient."""
        return self.overlaps.false_positives / len(self.overlaps.by_case) if self.overlaps.by_case else None

    @property
    def _dices(self) -> list[float]:
        return [case.gland_dice for case in self.cases if case.gland_dice is not None]

    @property
    def gland_dice(self) -> float | None:
        return fmean(self._dices) if self._dices else None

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
            gland_cases=len(self._dices),
        )
