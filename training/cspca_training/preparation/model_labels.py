"""Labels that a model supplies: gland and zone, and scribbles for exams known only to be positive. None is truth."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from cspca.errors import InputError
from cspca.imaging.components import components
from cspca.imaging.geometry import Box, Region, union
from cspca.imaging.lesion import Lesion
from cspca.imaging.working import FINE_SPACING
from cspca.model.manifest import model_folder
from cspca.model.training_exams import TrainingExams
from cspca.review.core import core_of
from cspca.system.quiet import import_quietly
from cspca.writers.report.extent import Extent
from cspca_training.dataset import Annotation, Case, GlandSource
from cspca_training.labels.drawing import Drawing
from cspca_training.labels.grids import without
from cspca_training.labels.scribble_files import Scribbles
from cspca_training.preparation.case import Draft

if TYPE_CHECKING:
    from cspca.detector import Detector

log = logging.getLogger(__name__)


class ModelLabeller:
    """Adds model labels to drafts. `scribbler` is the model that scribbles lesions, if any does."""

    def __init__(self, scribbler: str | PathLike[str] | None) -> None:
        self._scribbler = None if scribbler is None else _load(scribbler)
        self._trained = None if scribbler is None else TrainingExams.open(model_folder(scribbler))

    @property
    def digest(self) -> str | None:
        return self._scribbler.identity.digest if self._scribbler else None

    def labelled(self, draft: Draft) -> Draft:
        if draft.annotated.gland_source is not GlandSource.MASK:
            draft = _with_gland(draft, self._starter)
        if self._scribbler and draft.annotated.annotation is Annotation.POSITIVE:
            draft = _with_scribbles(draft, self._scribbler)
        return draft

    def warn_of_leaks(self, cases: Sequence[Case]) -> None:
        """Warn if the scribbles carry knowledge of exams that the folds will be scored on."""
        if not self._trained or not any(case.annotation is Annotation.MODEL_SCRIBBLES for case in cases):
            return
        folds = [member.fold for member in self._trained.manifest.members]
        seen = sum(bool(self._trained.trained_on(case.voxel_hash, folds, names=[case.name])) for case in cases)
        if seen:
            log.warning("The model that scribbled has trained on %d of these exams, which flatters their scores.", seen)

    @cached_property
    def _starter(self) -> Detector:
        return _load("starter")


def best_lesions(candidates: Sequence[Lesion], count: int) -> list[Region]:
    """The `count` best candidates, by report-guided annotation (Bosma et al. 2023).

    The library is given the model's finished candidates, each with its one score, on a tight crop. On raw
    probabilities it would take seconds, and count the shells of one blob as further lesions.
    """
    if not candidates:
        return []
    box = Box.spanning([candidate.region.box for candidate in candidates])
    scores = np.sum([candidate.score * candidate.region.within(box) for candidate in candidates], axis=0)
    library = import_quietly("report_guided_annotation")
    chosen, _, _ = library.create_automatic_annotations_from_softmax(scores, count, threshold="dynamic-v2")
    return components(Region.of(chosen > 0, box.start))


def _with_gland(draft: Draft, detector: Detector) -> Draft:
    """The draft with the gland and zone that the model finds. Beside gland scribbles, they only check the anatomy."""
    findings = detector.find(draft.exam(detector.manifest.spacing))
    is_model_labelled = draft.annotated.gland_source is GlandSource.MODEL
    if not findings.is_determined:
        if is_model_labelled:
            raise InputError("The starter model finds no prostate in it: check the scans, or mark the gland too.")
        return draft
    annotated = replace(draft.annotated, gland=Drawing(findings.gland, findings.grid))
    if is_model_labelled and findings.peripheral_zone and not annotated.peripheral_zone.region.voxels:
        annotated = replace(annotated, peripheral_zone=Drawing(findings.peripheral_zone, findings.grid))
    return replace(draft, annotated=annotated)


def _with_scribbles(draft: Draft, detector: Detector) -> Draft:
    """The draft with a scribble in the core of each best candidate that no reader has rejected."""
    prediction = detector.predict_working(draft.exam(detector.manifest.spacing))
    annotated, wanted = draft.annotated, draft.files.lesion_count or 1
    rejected = annotated.scribbles.benign
    candidates = [each for each in prediction.lesions if without(each.region, rejected).voxels == each.region.voxels]
    lesions = best_lesions(candidates, wanted) if prediction.findings.is_determined else []
    note = f"Lesions scribbled by the model {detector.identity.digest}: {len(lesions)} of {wanted}."
    if lesions:
        scribbles = Scribbles(lesion=union(_core(lesion, draft.case) for lesion in lesions))
        annotated = replace(annotated, annotation=Annotation.MODEL_SCRIBBLES, scribbles=annotated.scribbles | scribbles)
    return replace(draft, annotated=annotated, notes=(*draft.notes, note))


def _core(lesion: Region, case: Case) -> Region:
    """The scribble that a candidate becomes, as when it is accepted in review. Both lie on the T2's grid."""
    grid = case.at(FINE_SPACING).grid
    core = core_of(Extent.of(Drawing(lesion, case.native).on(grid), grid))
    return Drawing(Region.of(core.mask), core.grid).traced(case.native)


def _load(model: str | PathLike[str]) -> Detector:
    from cspca.detector import Detector

    return Detector.load(model)
