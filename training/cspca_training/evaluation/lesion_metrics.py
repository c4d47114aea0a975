"""From matches to hits, false positives, AP and the FROC curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cspca.imaging.geometry import Floats
from cspca_training.evaluation.matching import Match, picai_eval


@dataclass(frozen=True)
class Curve:
    x: Floats
    y: Floats


@dataclass(frozen=True)
class LesionMetrics:
    """Lesion-level figures, from each case's matches."""

    by_case: Sequence[Sequence[Match]]

    @cached_property
    def _matches(self) -> list[Match]:
        return [match for matches in self.by_case for match in matches]

    @cached_property
    def _lesion_scores(self) -> Floats:
        return np.sort([match.score for match in self._matches if match.lesion])

    @cached_property
    def _false_scores(self) -> Floats:
        return np.sort([match.score for match in self._matches if not match.lesion])

    @property
    def lesions(self) -> int:
        return len(self._lesion_scores)

    @property
    def false_positives(self) -> int:
        return len(self._false_scores)

    @property
    def hits(self) -> int:
        return int(np.count_nonzero(self._lesion_scores))

    @property
    def hits_at_1fp(self) -> int:
        """The hits at the lowest threshold that gives at most one false positive a case."""
        return int(self._counts.y[self._counts.x <= len(self.by_case)][-1])

    @cached_property
    def _counts(self) -> Curve:
        """False positives (x) and hits (y) as the threshold falls.

        picai_eval's own count overwrites its last point, which loses a hit whenever no lesion is missed.
        """
        thresholds = np.unique([np.inf, *(match.score for match in self._matches if match.score > 0)])[::-1]
        false, hits = (
            (len(scores) - np.searchsorted(scores, thresholds)).astype(float)
            for scores in (self._false_scores, self._lesion_scores)
        )
        return Curve(false, hits)

    @property
    def froc(self) -> Curve | None:
        """Sensitivity (y) against false positives a case (x)."""
        return Curve(self._counts.x / len(self.by_case), self._counts.y / self.lesions) if self.lesions else None

    @cached_property
    def _precision_recall(self) -> dict[str, Floats]:
        results = {0: [(int(match.lesion), match.score, match.overlap) for match in self._matches]}
        return picai_eval.Metrics(results).calculate_precision_recall()

    @property
    def precision_recall(self) -> Curve | None:
        """Precision (y) against rising recall (x)."""
        if not self.lesions:
            return None
        return Curve(self._precision_recall["recall"][::-1], self._precision_recall["precision"][::-1])

    @property
    def ap(self) -> float | None:
        return abs(float(self._precision_recall["AP"])) if self.lesions else None

    def sensitivity(self, hits: int) -> float | None:
        return hits / self.lesions if self.lesions else None
