"""`case_scores.csv`: one row a case, with the truth and then each model's result."""

from collections.abc import Sequence

from cspca.writers.table import Cell
from cspca_training.dataset import Annotation
from cspca_training.evaluation.evaluation import Evaluation
from cspca_training.evaluation.metrics import EvaluatedCase

PREFIXES = ("", "other_")


def case_rows(evaluations: Sequence[Evaluation]) -> list[dict[str, Cell]]:
    rows = [_truth_cells(evaluations[0], case) for case in evaluations[0].metrics.cases]
    for prefix, evaluation in zip(PREFIXES, evaluations, strict=False):
        for row, case in zip(rows, evaluation.metrics.cases, strict=True):
            row |= {prefix + column: cell for column, cell in _prediction_cells(evaluation, case).items()}
    return rows


def _truth_cells(evaluation: Evaluation, case: EvaluatedCase) -> dict[str, Cell]:
    labels = evaluation.truth.cases[case.name]
    marked = sum(match.lesion for match in case.matches or ())
    return {
        "case": case.name,
        "patient": case.patient,
        "annotation": case.annotation,
        "simulated": labels.simulated,
        "lesions": marked if case.is_judged_with(Annotation.MASK) else None,
        "scribbles": marked if case.annotation is Annotation.SCRIBBLES else None,
        "cspca": case.positive,
        "pirads": labels.pirads,
        "psa_density": labels.psa_density,
    }


def _prediction_cells(evaluation: Evaluation, case: EvaluatedCase) -> dict[str, Cell]:
    by_iou, matches, gland = case.is_judged_with(Annotation.MASK), case.matches or (), case.gland
    result = evaluation.results.get(case.name)
    is_determined = result is None or result.is_determined
    return {
        "likelihood": case.likelihood if is_determined else None,
        "top_score": result.top_score if result and is_determined else None,
        "hits": case.hits if by_iou else None,
        "false_positives": sum(not match.lesion for match in matches) if by_iou else None,
        "best_iou": max((match.overlap for match in matches if match.lesion), default=None) if by_iou else None,
        "scribbles_touched": case.hits if case.annotation is Annotation.SCRIBBLES else None,
        "gland_dice": gland.dice if gland else None,
        "gland_hausdorff_mm": gland.hausdorff_mm if gland else None,
        "gland_surface_distance_mm": gland.surface_distance_mm if gland else None,
        "trained_on": evaluation.trained_on[case.name],
        "error": evaluation.predictions.failures.get(case.name),
    }
