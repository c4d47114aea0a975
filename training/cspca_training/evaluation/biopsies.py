"""A site's sheet of biopsy results as the truth. Every row and every exam is either paired or named."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from cspca.errors import InputError
from cspca.readers.cases import CaseSource, Identity
from cspca.readers.tables.clinical import clinical_of
from cspca.readers.tables.joining import KEY_COLUMNS, PATIENT, match_rows
from cspca.readers.tables.table import Row, read_table
from cspca.writers.lookup import LOOKUP_NAME, read_lookup
from cspca.writers.report.wording import counted
from cspca_training.dataset import Annotation
from cspca_training.evaluation.grades import RESULT_COLUMNS, has_cspca, pirads_of
from cspca_training.evaluation.predictions import PredictionFolder
from cspca_training.evaluation.truth import GroundTruth, LabelledCase
from cspca_training.evaluation.wording import some
from cspca_training.labels.labelling import patients_by_name
from cspca_training.simulation.plan import is_simulated

NO_ROW = "The table has no row for it."


def open_biopsies(sheet: Path, folders: Sequence[PredictionFolder]) -> GroundTruth:
    """Join a sheet to the cases of some folders. Where a case has several rows, the worst result counts."""
    table = read_table(sheet, keys=KEY_COLUMNS)
    if not table.has(*RESULT_COLUMNS):
        raise InputError(f"{sheet} has no column named csPCa, ISUP or Gleason: give the biopsy result one of them.")
    names = sorted({name for folder in folders for name in folder.given})
    identities = _identities(folders)
    sources = [CaseSource(name=name, identity=identities.get(name)) for name in names]
    matches = dict(zip(names, match_rows(sources, table), strict=True))
    rows = {name: found for name, found in matches.items() if isinstance(found, list) and found}
    diagnoses = {name: {has_cspca(row) for row in rows[name]} - {None} for name in rows}
    unlabelled = {name: _why_unlabelled(matches[name]) for name in names if not diagnoses.get(name)}
    if len(unlabelled) == len(names):
        raise _nothing_joined(sheet, folders[0].path, unlabelled)

    labelled = {name: rows[name] for name in names if name not in unlabelled}
    pirads, pirads_warnings = _highest(labelled, pirads_of, "PI-RADS")
    densities, density_warnings = _highest(labelled, lambda row: clinical_of(row).density, "PSA density")
    patients, simulated = _patients(labelled, identities), is_simulated(sheet)
    cases = {
        name: LabelledCase(
            patient=patients[name],
            simulated=simulated,
            annotation=Annotation.POSITIVE if True in diagnoses[name] else Annotation.NEGATIVE,
            pirads=pirads.get(name),
            psa_density=densities.get(name),
        )
        for name in labelled
    }
    warnings = [*pirads_warnings, *density_warnings]
    mixed = [name for name in labelled if len(diagnoses[name]) > 1]
    if mixed:
        warnings.append(
            f"Rows with and without csPCa were taken as csPCa in {counted(len(mixed), 'case')}: {some(mixed)}."
        )
    used = {row.line for found in rows.values() for row in found}
    return GroundTruth(
        path=sheet,
        cases=cases,
        is_archive=True,
        is_sheet=True,
        unlabelled=unlabelled,
        unmatched_rows={row.line or 0: row.text(*KEY_COLUMNS) or "" for row in table if row.line not in used},
        warnings=warnings,
    )


def _identities(folders: Sequence[PredictionFolder]) -> dict[str, Identity]:
    lookups = [folder.path / LOOKUP_NAME for folder in reversed(folders)]
    return {name: identity for path in lookups if path.is_file() for name, identity in read_lookup(path).items()}


def _why_unlabelled(rows: list[Row] | InputError) -> str:
    if isinstance(rows, InputError):
        return str(rows)
    return f"{rows[0].place} has no biopsy result: fill it in, with 0 or no if it was benign." if rows else NO_ROW


def _nothing_joined(sheet: Path, folder: Path, unlabelled: Mapping[str, str]) -> InputError:
    specific = [reason for reason in unlabelled.values() if reason != NO_ROW]
    if specific:
        return InputError(specific[0])
    return InputError(
        f"No row of {sheet} names a case of {folder} ({some(unlabelled)}): give those names in a column named case "
        f"or, for DICOM, the patient_id or accession_number that {LOOKUP_NAME} there shows."
    )


def _highest(
    rows: Mapping[str, list[Row]], read: Callable[[Row], float | None], noun: str
) -> tuple[dict[str, float], list[str]]:
    """Each case's highest value of a clinical predictor, and a warning about the cases in which it is unreadable."""
    highest, faults = {}, {}
    for name, found in rows.items():
        try:
            values = [value for value in map(read, found) if value is not None]
        except InputError as error:
            faults[name] = error
            continue
        if values:
            highest[name] = max(values)
    if not faults:
        return highest, []
    return highest, [f"The figures for {noun} leave out {some(faults)}. {faults[min(faults)]}"]


def _patients(rows: Mapping[str, list[Row]], identities: Mapping[str, Identity]) -> dict[str, str]:
    """Each case's patient, who goes by the name of their first case so that no patient ID reaches the figures."""
    by_name = patients_by_name(rows)
    first_cases: dict[str, str] = {}
    patients = {}
    for name, found in rows.items():
        recorded = identities[name].patient_id if name in identities else None
        patients[name] = first_cases.setdefault(recorded or found[0].text(*PATIENT) or by_name[name], name)
    return patients
