"""What went into a data set, and what did not."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from cspca.batch.edits import carry_added_columns
from cspca.system.storage import whole_file
from cspca.writers.table import Cell, write_table
from cspca_training.dataset import Annotation, Case, Dataset, GlandSource
from cspca_training.preparation.exclusions import Exclusion, Reason
from cspca_training.preparation.folds import duplicates
from cspca_training.preparation.pictures import PICTURE_NAME, draw_examples
from cspca_training.preparation.plots import PLOT_NAME, plot_measures
from cspca_training.preparation.record import CaseRecord

TABLE_NAME = "cases.csv"
COLUMNS = (
    "case",
    "status",
    "patient",
    "fold",
    "annotation",
    "lesions",
    "gland",
    "psa_density",
    "notes",
    "proposed",
    "flags",
    "duplicates",
)
ANNOTATIONS = {
    Annotation.MASK: "with masks",
    Annotation.SCRIBBLES: "with scribbles",
    Annotation.NEGATIVE: "negative",
    Annotation.POSITIVE: "known only to be positive",
    Annotation.MODEL_SCRIBBLES: "with model-labelled scribbles",
}
GLANDS = {GlandSource.MASK: "masks", GlandSource.SCRIBBLES: "scribbled", GlandSource.MODEL: "model-labelled"}
MOST_EXAMPLES = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class DatasetSummary:
    """The cases that were prepared, and those that were left out."""

    records: Sequence[CaseRecord]
    exclusions: Sequence[Exclusion]

    @property
    def cases(self) -> list[Case]:
        return [record.case for record in self.records]

    @property
    def failed(self) -> bool:
        """Whether some case was left out for a fault, and not only for having no label."""
        return any(exclusion.reason is Reason.FAILED for exclusion in self.exclusions)

    def __repr__(self) -> str:
        return "\n".join([*self._counts(), *self._remarks(), *exclusion_lines(self.exclusions)])

    def write(self, dataset: Dataset) -> None:
        """Write the table and the pictures into the data set, and log the summary."""
        copies = {name: names for names in duplicates(self.cases) for name in names}
        prepared = [_row(record, copies.get(record.case.name, [])) for record in self.records]
        left_out = [{"case": case.name, "status": case.reason, "notes": case.detail} for case in self.exclusions]
        with whole_file(dataset.folder / TABLE_NAME) as table:
            write_table(table, COLUMNS, [*prepared, *left_out])
            carry_added_columns(dataset.folder / TABLE_NAME, table)
        plot_measures(self.records, dataset.folder / PLOT_NAME)
        draw_examples(dataset, dataset.folder / PICTURE_NAME)
        log.info("%r", self)
        log.info(
            "Check the marks in %s. %s and %s lie beside it.", dataset.folder / PICTURE_NAME, TABLE_NAME, PLOT_NAME
        )

    def _counts(self) -> Iterator[str]:
        cases = self.cases
        patients, simulated = len({case.patient for case in cases}), sum(case.simulated for case in cases)
        yield f"Cases: {len(cases)}, from {patients} patients" + (f"; {simulated} are simulated" if simulated else "")
        yield f"Annotation: {_tally(ANNOTATIONS[case.annotation] for case in cases)}"
        masked = sum(case.lesions for case in cases if case.annotation is Annotation.MASK)
        scribbled = sum(case.lesions for case in cases if case.annotation is Annotation.SCRIBBLES)
        proposed = sum(case.proposed for case in cases)
        accepted = f" ({proposed} proposed by a model and accepted)" if proposed else ""
        yield f"Lesions: {masked} in masks, {scribbled} separate scribbles{accepted}"
        yield f"Glands: {_tally(GLANDS[case.gland_source] for case in cases)}"
        yield f"PSA or its density: {sum(bool(case.psa or case.psa_density) for case in cases)} of {len(cases)} cases"
        sizes, positives = Counter(case.fold for case in cases), Counter(case.fold for case in cases if case.positive)
        for fold in sorted(sizes):
            yield f"Fold {fold}: {positives[fold]} of {sizes[fold]} cases are positive"

    def _remarks(self) -> Iterator[str]:
        cases = self.cases
        for note, times in Counter(note for record in self.records for note in record.notes).most_common(MOST_EXAMPLES):
            yield f"In {times} of the cases: {note}"
        doubted = [record for record in self.records if record.doubts]
        if doubted:
            yield f"Kept despite doubts: {len(doubted)}, such as {doubted[0].case.name}. {doubted[0].doubts[0]}"
        copies = duplicates(cases)
        if copies:
            examples = "; ".join(" = ".join(names) for names in copies[:MOST_EXAMPLES])
            yield f"Duplicates: {len(copies)} exams are there more than once, and their copies share a fold: {examples}"
        if any(case.annotation is Annotation.POSITIVE for case in cases):
            yield "Exams known only to be positive count for AUROC and calibration. --pseudo-labels trains on them too."
        if not any(case.annotation.is_complete for case in cases):
            yield "No slice is known to be lesion-free: a model learns more if some exams are labelled as negative."


def exclusion_lines(exclusions: Sequence[Exclusion]) -> Iterator[str]:
    yield f"Left out: {_tally(exclusion.reason for exclusion in exclusions)}"
    for reason in (Reason.UNLABELLED, Reason.FAILED):
        examples = [exclusion for exclusion in exclusions if exclusion.reason is reason][:MOST_EXAMPLES]
        yield from (f"  {exclusion.name}: {exclusion.detail}" for exclusion in examples)


def _row(record: CaseRecord, copies: Sequence[str]) -> dict[str, Cell]:
    case = record.case
    return {
        "case": case.name,
        "status": "prepared",
        "patient": case.patient,
        "fold": case.fold,
        "annotation": case.annotation,
        "lesions": case.lesions,
        "gland": case.gland_source,
        "psa_density": case.psa_density,
        "notes": " ".join(record.notes),
        "proposed": case.proposed,
        "flags": " ".join(record.doubts),
        "duplicates": " ".join(name for name in copies if name != case.name),
    }


def _tally(kinds: Iterable[str]) -> str:
    return ", ".join(f"{times} {kind}" for kind, times in Counter(kinds).most_common()) or "none"
