"""One folder of predictions against the truth, with every case accounted for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from cspca.writers.result import Result
from cspca_training.evaluation.metrics import Metrics
from cspca_training.evaluation.predictions import PredictionFolder
from cspca_training.evaluation.truth import GroundTruth


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The scored cases, and those that were not scored.

    Attributes:
        unlabelled: For each case that the model was given and that has no usable truth, why not.
        unanswered: The labelled cases that are left out because they have no likelihood. Only a biopsy sheet has any.
        withheld: The cases that are left out because a model was trained on their patients.
    """

    predictions: PredictionFolder
    truth: GroundTruth
    metrics: Metrics
    unlabelled: Mapping[str, str]
    unanswered: Sequence[str]
    withheld: Sequence[str] = ()

    @cached_property
    def names(self) -> list[str]:
        """The cases that the metrics rest on."""
        return [case.name for case in self.metrics.cases]

    @property
    def failures(self) -> dict[str, str]:
        """The labelled cases that have no prediction, and why."""
        failures = self.predictions.failures
        return {name: failures[name] for name in (*self.names, *self.unanswered) if name in failures}

    @property
    def undetermined(self) -> list[str]:
        """The labelled cases for which the model gave no likelihood."""
        stored = self.predictions.cases
        return [name for name in (*self.names, *self.unanswered) if name in stored and not stored[name].is_determined]

    @property
    def not_predicted(self) -> list[str]:
        """The labelled cases that are no part of this test."""
        return sorted(self.truth.cases.keys() - {*self.unlabelled, *self.unanswered, *self.withheld, *self.names})

    @cached_property
    def results(self) -> dict[str, Result]:
        """The results that the metrics rest on. The folder may hold others."""
        return {name: self.predictions.results[name] for name in self.names if name in self.predictions.results}

    @property
    def models(self) -> list[str]:
        return sorted({str(result.model) for result in self.results.values()})

    @property
    def simulated(self) -> list[str]:
        return [name for name in self.names if self.truth.cases[name].simulated]

    @cached_property
    def trained_on(self) -> dict[str, bool | None]:
        """For each case, whether the model had trained on it or on another of these exams of its patient."""
        exams = {case.name: self.predictions.trained_on(case.name, case.patient) for case in self.metrics.cases}
        patients = {case.patient for case in self.metrics.cases if exams[case.name]}
        return {case.name: case.patient in patients or exams[case.name] for case in self.metrics.cases}

    @property
    def training_cases(self) -> list[str]:
        """The cases of patients that a model was trained on, whether they are left out or scored."""
        return [*self.withheld, *(name for name, trained in self.trained_on.items() if trained)]
