"""What went into a data set, and what did not."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cspca.writers.table import Cell, write_table
from cspca_training.dataset import Annotation, Case, GlandSource
from cspca_training.preparation.case import Record
from cspca_training.preparation.exclusions import Exclusion, Reason

TABLE_NAME = "cases.csv"
COLUMNS = ("case", "status", "patient", "fold", "annotation", "lesions", "gland", "psa_density", "notes")
ANNOTATIONS = {Annotation.MASK: "with masks", Annotation.SCRIBBLES: "with scribbles", Annotation.NEGATIVE: "negative"}
GLANDS = {GlandSource.MASK: "masks", GlandSource.SCRIBBLES: "scribbled", GlandSource.MODEL: "model-labelled"}
MOST_EXAMPLES = 5


@dataclass(frozen=True)
class Summary:
    records: Sequence[Record]
    exclusions: Sequence[Exclusion]

    @property
    def cases(self) -> list[Case]:
        return [record.case for record in self.records]

    @property
    def failed(self) -> bool:
        return any(exclusion.reason is Reason.FAILED for exclusion in self.exclusions)

    def lines(self) -> Iterator[str]:
        cases = self.cases
        simulated = sum(case.simulated for case in cases)
        yield f"Cases: {len(cases)}, from {len({case.patient for case in cases})} patients" + (
            f"; {simulated} are simulated" if simulated else ""
        )
        yield f"Annotation: {_tally(ANNOTATIONS[case.annotation] for case in cases)}"
        masked, scribbled = (
            sum(case.lesions for case in cases if case.annotation is kind)
            for kind in (Annotation.MASK, Annotation.SCRIBBLES)
        )
        yield f"Lesions: {masked} in masks, {scribbled} separate scribbles"
        yield f"Glands: {_tally(GLANDS[case.gland_source] for case in cases)}"
        sizes, positives = Counter(case.fold for case in cases), Counter(case.fold for case in cases if case.positive)
        folds = (f"{positives[fold]}/{sizes[fold]} in {fold}" for fold in sorted(sizes))
        yield f"Folds, as positive/all: {', '.join(folds)}"
        for note, times in Counter(note for record in self.records for note in record.notes).most_common(MOST_EXAMPLES):
            yield f"In {times} of the cases: {note}"
        if all(case.annotation is Annotation.SCRIBBLES for case in cases):
            yield "No slice is known to be lesion-free: a model learns more if --labels lists negative exams."
        yield from self.exclusion_lines()

    def exclusion_lines(self) -> Iterator[str]:
        yield f"Left out: {_tally(exclusion.reason for exclusion in self.exclusions)}"
        for reason in (Reason.UNLABELLED, Reason.FAILED):
            for exclusion in [exclusion for exclusion in self.exclusions if exclusion.reason is reason][:MOST_EXAMPLES]:
                yield f"  {exclusion.name}: {exclusion.detail}"

    def write_table(self, path: Path) -> None:
        left_out = [{"case": case.name, "status": case.reason, "notes": case.detail} for case in self.exclusions]
        write_table(path, COLUMNS, [*map(_row, self.records), *left_out])


def _row(record: Record) -> dict[str, Cell]:
    case = record.case
    cells = case.patient, case.fold, case.annotation, case.lesions, case.gland_source, case.psa_density
    return dict(zip(COLUMNS, (case.name, "prepared", *cells, " ".join(record.notes)), strict=True))


def _tally(kinds: Iterable[str]) -> str:
    return ", ".join(f"{times} {kind}" for kind, times in Counter(kinds).most_common()) or "none"
