"""Preparing one case. This runs in a worker process, which never imports torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk
from msgspec.structs import replace

from cspca.errors import InputError
from cspca.imaging.components import components
from cspca.imaging.geometry import NOTHING, Geometry
from cspca.imaging.scans import Scan
from cspca.imaging.working import FINE_SPACING, SPACING, WorkingExam
from cspca.pipeline.alignment import aligned
from cspca.pipeline.anatomy import anatomy_doubts
from cspca.pipeline.grid import to_working_grid
from cspca.system.storage import write_json
from cspca_training.dataset import Annotation, Case, Dataset, GlandSource, case_folder, write_channels, write_labels
from cspca_training.labels.annotation import Annotated, annotate
from cspca_training.labels.drawing import ScanGrids
from cspca_training.labels.labelling import CaseLabels
from cspca_training.labels.placement import check_placement
from cspca_training.preparation.exclusions import Exclusion
from cspca_training.preparation.inputs import CaseInput
from cspca_training.preparation.measures import measure
from cspca_training.preparation.record import RECORD_NAME, CaseRecord, Settings, fingerprint


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A case whose scans are written in `dataset`, and whose labels are read but not yet checked or written."""

    dataset: Path
    case: Case
    files: CaseLabels
    annotated: Annotated
    fingerprint: str
    sources: Mapping[Scan, str]
    notes: tuple[str, ...]
    doubts: tuple[str, ...]

    def exam(self, spacing: tuple[float, ...] = SPACING) -> WorkingExam:
        return Dataset(self.dataset, (self.case,)).exam(self.case.at(spacing))


def prepare_case(case: CaseInput, *, settings: Settings, dataset: Path) -> CaseRecord | Draft | Exclusion:
    """Write one case. One that needs a model's labels comes back as a draft, for `finish_case`."""
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    try:
        draft = _draft(case, settings, dataset)
    except InputError as error:
        return Exclusion.of(case.name, error)
    needs_scribbles = settings.labeller and draft.annotated.annotation is Annotation.POSITIVE
    if needs_scribbles or draft.annotated.gland_source is not GlandSource.MASK:
        return draft
    return finish_case(draft, settings)


def finish_case(draft: Draft, settings: Settings) -> CaseRecord | Exclusion:
    """Check a draft against its gland, and write its labels and its record."""
    case, annotated, exam = draft.case, draft.annotated, draft.exam()
    grids = {spacing: case.at(spacing).grid for spacing in settings.spacings}
    labels = {spacing: annotated.labels(grid) for spacing, grid in grids.items()}
    gland = annotated.gland.resampled(exam.grid)
    found = anatomy_doubts(gland, exam) if gland.voxels else ()
    doubts = (*draft.doubts, *(doubt.sentence(draft.sources.get(doubt.scan)) for doubt in found))
    try:
        if doubts and not settings.allow_doubts:
            raise InputError(f"{doubts[0]} If the scans are right, add --allow-doubts.")
        if annotated.gland_source is not GlandSource.SCRIBBLES:
            check_placement(labels[SPACING], annotated.annotation, exam.grid, draft.files)
    except InputError as error:
        return Exclusion.of(case.name, error)

    folder, truth = case_folder(draft.dataset, case.name), annotated.truth()
    write_labels(folder, labels, truth)
    record = CaseRecord(
        fingerprint=draft.fingerprint,
        labeller=settings.labeller,
        case=replace(case, annotation=annotated.annotation, lesions=len(components(truth.lesion))),
        notes=(*draft.notes, *annotated.notes(exam.grid)),
        doubts=doubts,
        measures=measure(exam, labels[SPACING].lesion if annotated.annotation is Annotation.MASK else NOTHING),
    )
    write_json(folder / RECORD_NAME, record)
    return record


def _draft(case: CaseInput, settings: Settings, dataset: Path) -> Draft:
    inputs = fingerprint(case, settings)
    acquired = case.source.read(allow_doubts=settings.allow_doubts).exam
    exam = aligned(acquired)
    t2w, *diffusion = map(Geometry.of, acquired.scans.values())
    annotated = annotate(
        case.labels,
        ScanGrids(t2w, tuple(diffusion), exam.diffusion_shift_mm),
        legend=settings.legend,
        mask_legend=settings.mask_legend,
        voxel_hash=exam.voxel_hash(),
    )
    folder = case_folder(dataset, case.name)
    (folder / RECORD_NAME).unlink(missing_ok=True)
    working = {spacing: to_working_grid(exam, spacing) for spacing in settings.spacings}
    for each in working.values():
        write_channels(folder, each)
    return Draft(
        dataset=dataset,
        case=Case(
            name=case.name,
            patient=case.labels.patient,
            fold=0,
            annotation=annotated.annotation,
            gland_source=annotated.gland_source,
            lesions=0,
            proposed=annotated.scribbles.proposed,
            simulated=case.simulated,
            psa_density=exam.clinical.density,
            psa=exam.clinical.psa,
            age=exam.clinical.age,
            scales=working[SPACING].scales,
            fine_scales=working[FINE_SPACING].scales if FINE_SPACING in working else None,
            grid=working[SPACING].grid,
            native=t2w,
            voxel_hash=working[SPACING].voxel_hash,
            diffusion_shift_mm=exam.diffusion_shift_mm,
        ),
        files=case.labels,
        annotated=annotated,
        fingerprint=inputs,
        sources=exam.sources,
        notes=exam.notes,
        doubts=exam.doubts,
    )
