"""Whose exam each case is."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

from cspca.readers.cases import short_hash
from cspca_training.labels.labelling import grouping_sentence, patients_by_name
from cspca_training.preparation.exams import ListedExam

HASH_LENGTH = 12

log = logging.getLogger(__name__)


def patients_of(exams: Sequence[ListedExam], stated: Mapping[str, str]) -> dict[str, str]:
    """Each case's patient: as a table states it, or else by its DICOM patient ID, or else by its name.

    An exam that no table gives a patient joins the one that is stated for the others of its ID or name.
    IDs of a DICOM cohort are hashed, since data sets travel.
    """
    recorded = {exam.source.name: exam.source.identity.patient_id for exam in exams if exam.source.identity}
    by_name = patients_by_name({exam.listed_name for exam in exams if not exam.source.is_dicom})
    implied = {
        exam.source.name: recorded.get(exam.source.name) or by_name.get(exam.listed_name, exam.source.name)
        for exam in exams
    }
    stated_for = defaultdict(set)
    for name, patient in stated.items():
        stated_for[implied[name]].add(implied[name] if patient.casefold() == implied[name].casefold() else patient)
    patients = {}
    for name, patient in implied.items():
        is_agreed = len(stated_for[patient]) == 1
        patients[name] = min(stated_for[patient]) if is_agreed else stated.get(name, patient)

    guessed = {name: patient for name, patient in patients.items() if name not in stated and not recorded.get(name)}
    if guessed:
        log.info(grouping_sentence(guessed))
    if any(exam.source.is_dicom for exam in exams):
        is_id = {name for name in patients if name not in guessed or stated_for[implied[name]]}
        patients |= {name: short_hash(patients[name], HASH_LENGTH) for name in is_id}
    return patients
